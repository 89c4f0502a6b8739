//! The dashboard's files, which are built from `dashboard/src` and embedded.

use std::collections::hash_map::Entry;
use std::io::Write;
use std::sync::{LazyLock, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use rust_embed::{Embed, EmbeddedFile};

use crate::blocking::{lock, off_the_runtime};
use crate::error::{ApiError, ApiResult};

/// Only the node's own files load, and no string can become markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";
const PAGE: &str = "index.html";

#[derive(Embed)]
#[folder = "dashboard/dist"]
struct Files;

/// By the hash of the file.
static COMPRESSED: LazyLock<Mutex<HashMap<[u8; 32], Bytes>>> = LazyLock::new(Mutex::default);

pub fn routes() -> Router {
    Router::new().route("/", get(serve)).route("/index.html", get(serve)).route("/assets/{name}", get(serve))
}

async fn serve(uri: Uri, headers: HeaderMap) -> ApiResult<Response> {
    let name = Some(&uri.path()[1..]).filter(|name| !name.is_empty()).unwrap_or(PAGE);
    let file = Files::get(name).ok_or(ApiError::NotFound)?;
    let described = [
        (header::CONTENT_TYPE, format!("{}; charset=utf-8", file.metadata.mimetype())),
        // Every other name holds a hash of its content.
        (header::CACHE_CONTROL, if name == PAGE { "no-cache" } else { "max-age=31536000, immutable" }.into()),
        (header::CONTENT_SECURITY_POLICY, POLICY.into()),
        (header::REFERRER_POLICY, "same-origin".into()),
        (header::VARY, "accept-encoding".into()),
    ];
    let is_zipped = headers.get(header::ACCEPT_ENCODING).and_then(|it| it.to_str().ok()).is_some_and(accepts_gzip);
    let body = if is_zipped { off_the_runtime(|| compressed(file)).await? } else { file.data.into_owned().into() };
    Ok((described, AppendHeaders(is_zipped.then_some((header::CONTENT_ENCODING, "gzip"))), body).into_response())
}

fn accepts_gzip(codings: &str) -> bool {
    codings.split(',').any(|coding| {
        let (name, weight) = coding.split_once(";q=").unwrap_or((coding, "1"));
        name.trim() == "gzip" && weight.trim().parse().is_ok_and(|weight: f32| weight > 0.0)
    })
}

fn compressed(file: EmbeddedFile) -> ApiResult<Bytes> {
    let (mut known, hash) = (lock(&COMPRESSED), file.metadata.sha256_hash());
    if let Entry::Vacant(entry) = known.entry(hash) {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let zipped = encoder.write_all(&file.data).and_then(|()| encoder.finish());
        entry.insert(zipped.map_err(|error| ApiError::Unavailable(error.to_string()))?.into());
    }
    Ok(known[&hash].clone())
}
