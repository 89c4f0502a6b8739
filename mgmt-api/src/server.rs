//! One HTTP connection, and what is done to every request and answer on it.

mod impatient;

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use leveret_broker::node::Node;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};

use self::impatient::Impatient;
use crate::Peer;
use crate::caller::Connection;
use crate::error::ApiError;

/// For a request's head to arrive. It ends idle connections too.
const HEAD_TIME: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// For a write to get anywhere. It is longer, since a socket takes more only when much of its buffer has been read.
const WRITE_TIME: Duration = Duration::from_secs(30);

pub async fn serve(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router, node: Node, peer: Peer) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(Connection { node: node.clone(), peer });
        if let Some(uri) = without_trailing_slash(request.uri()) {
            *request.uri_mut() = uri;
        }
        let (method, is_text) =
            (request.method().clone(), percent_decode_str(request.uri().path()).decode_utf8().is_ok());
        let answering = is_text.then(|| routes.call(request));
        let node = node.clone();
        async move {
            let response = match answering {
                Some(answering) => answering.await?,
                None => ApiError::BadRequest("the path is not UTF-8".into()).into_response(),
            };
            Ok::<_, Infallible>(finish(&node, &method, response))
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME);
    server.max_header_size(MAX_HEAD_BYTES).max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = server.serve_connection(TokioIo::new(Impatient::new(io, WRITE_TIME)), service).await {
        tracing::debug!(?peer, %error, "an HTTP connection ended badly");
    }
}

/// RabbitMQ takes `/api/queues/` for `/api/queues`, and clients rely on it.
fn without_trailing_slash(uri: &Uri) -> Option<Uri> {
    let path = uri.path().strip_suffix('/').filter(|path| !path.is_empty())?;
    uri.query().map_or_else(|| path.parse(), |query| format!("{path}?{query}").parse()).ok()
}

fn finish(node: &Node, method: &Method, mut response: Response) -> Response {
    // The router's refusal lists the methods, which is all that OPTIONS asks for.
    if method == Method::OPTIONS && response.status() == StatusCode::METHOD_NOT_ALLOWED {
        *response.status_mut() = StatusCode::OK;
    }
    // Answers hold users' text and password hashes: a browser must neither take them for pages nor keep them.
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    for (name, value) in node.http_headers() {
        headers.extend(HeaderValue::from_str(value).map(|value| (HeaderName::from_static(name), value)));
    }
    response
}
