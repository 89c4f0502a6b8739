//! One request to another member, on a connection that is kept for the next.
//!
//! A member that works on a long answer says so every moment. So it is waited for, while a frozen one is not.

use std::io;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{Request, header};
use futures_util::{FutureExt, StreamExt, stream};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use leveret_broker::ids::NodeId;
use leveret_broker::node::Node;
use leveret_cluster::link::ClusterId;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use crate::blocking::lock;
use crate::error::ApiResult;

/// Leaves time to answer within a second without the member.
const LONGEST_SILENCE: Duration = Duration::from_millis(700);
const LONGEST_WORK: Duration = Duration::from_secs(10);
const SIGN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_IDLE_PER_MEMBER: usize = 8;

/// A body is any number of the first, then the second and the answer.
const WORKING: u8 = 0;
const DONE: u8 = 1;

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Io for T {}

type Callee = (ClusterId, NodeId);

/// The other end closes those that stay unused.
static IDLE: Mutex<Vec<(Callee, SendRequest<Body>)>> = Mutex::new(Vec::new());

pub fn with_signs_of_life(work: impl Future<Output = ApiResult<Vec<u8>>> + Send + 'static) -> Body {
    let steps = stream::unfold(Some(work.boxed()), async |work| {
        let mut work = work?;
        Some(match timeout(SIGN_INTERVAL, &mut work).await {
            Err(_) => (vec![Ok(vec![WORKING])], Some(work)),
            Ok(Ok(answer)) => (vec![Ok(vec![DONE]), Ok(answer)], None),
            Ok(Err(error)) => (vec![Err(io::Error::other(format!("{error:?}")))], None),
        })
    });
    Body::from_stream(steps.flat_map(stream::iter))
}

pub async fn post(node: &Node, member: NodeId, path: &str, question: Bytes) -> io::Result<Bytes> {
    let callee = (node.cluster_id(), member);
    let send = async |mut sender: SendRequest<Body>| {
        let request = Request::post(path).header(header::HOST, "localhost").body(Body::from(question.clone()));
        sender.ready().await.map_err(io::Error::other)?;
        let response = sender.send_request(request.map_err(io::Error::other)?).await.map_err(io::Error::other)?;
        io::Result::Ok((sender, response))
    };
    let head = async {
        // A kept connection may have been closed this very moment.
        if let Some(sender) = take_idle(callee)
            && let Ok(sent) = send(sender).await
        {
            return Ok(sent);
        }
        send(begin_http(node.call_member(member).await?).await?).await
    };
    let (sender, response) = timeout(LONGEST_SILENCE, head).await??;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("it answered {}", response.status())));
    }
    let answer = timeout(LONGEST_WORK, read_answer(Body::new(response.into_body()))).await??;
    keep(callee, sender);
    Ok(answer)
}

pub async fn begin_http(stream: impl Io) -> io::Result<SendRequest<Body>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn read_answer(body: Body) -> io::Result<Bytes> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = timeout(LONGEST_SILENCE, chunks.next()).await? {
        bytes.extend_from_slice(&chunk.map_err(io::Error::other)?);
    }
    let mark = bytes.iter().position(|byte| *byte == DONE).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(Bytes::from(bytes).slice(mark + 1..))
}

fn take_idle(callee: Callee) -> Option<SendRequest<Body>> {
    let mut idle = idle();
    let newest = idle.iter().rposition(|(other, _)| *other == callee)?;
    Some(idle.remove(newest).1)
}

fn keep(callee: Callee, sender: SendRequest<Body>) {
    let mut idle = idle();
    if idle.iter().filter(|(other, _)| *other == callee).count() < MAX_IDLE_PER_MEMBER {
        idle.push((callee, sender));
    }
}

fn idle() -> MutexGuard<'static, Vec<(Callee, SendRequest<Body>)>> {
    let mut idle = lock(&IDLE);
    idle.retain(|(_, sender)| !sender.is_closed());
    idle
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ApiError;

    #[tokio::test]
    async fn slow_work_is_waited_for_and_silence_or_failure_is_not() {
        let slow = with_signs_of_life(async {
            tokio::time::sleep(LONGEST_SILENCE + SIGN_INTERVAL).await;
            Ok(vec![WORKING, DONE])
        });
        let silent = Body::from_stream(stream::pending::<io::Result<Bytes>>());
        let failing = with_signs_of_life(async { Err(ApiError::NotFound) });
        let (slow, silent, failing) = tokio::join!(read_answer(slow), read_answer(silent), read_answer(failing));
        assert_eq!(slow.unwrap()[..], [WORKING, DONE]);
        assert_eq!(silent.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert!(failing.is_err());
    }
}
