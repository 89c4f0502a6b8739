//! UDP: one batch awaits its confirm while the next gathers, and what does not fit is counted.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures_util::future::OptionFuture;
use tokio::net::UdpSocket;

use super::REMOTE_ADDRESS;
use crate::component::{Context, Feed, Headers, Level, Message, Size};

const LARGEST_DATAGRAM: usize = 1 << 16;
const MOST_WAITING_BYTES: usize = 8 << 20;

pub async fn receive(socket: UdpSocket, max_body: Size, context: Context, feed: Feed) -> Result<()> {
    let origin: Arc<str> = format!("udp://{}", socket.local_addr()?).into();
    let (mut buffer, mut waiting, mut waiting_bytes) = (vec![0; LARGEST_DATAGRAM], Vec::new(), 0);
    let (mut receipt, mut unconfirmed) = (None, 0);
    let drop_some = |count: usize, why: &str| {
        context.count("dropped", count as u64);
        context.bulletin(Level::Warning, &format!("datagrams are dropped: {why}"));
    };
    loop {
        if receipt.is_none() && !waiting.is_empty() {
            (unconfirmed, waiting_bytes) = (waiting.len(), 0);
            receipt = Some(feed.send(std::mem::take(&mut waiting)));
        }
        let received = tokio::select! {
            biased;
            Some(confirmed) = OptionFuture::from(receipt.as_mut()) => {
                (receipt, unconfirmed) = (None, unconfirmed - confirmed);
                if unconfirmed == 0 { continue } else { break }
            }
            received = feed.unless_stopped(socket.recv_from(&mut buffer)) => received,
        };
        let Some((length, sender)) = received.transpose()? else { break };
        if length as u64 > max_body.0 {
            drop_some(1, "they are larger than max_body");
        } else if waiting_bytes >= MOST_WAITING_BYTES {
            drop_some(1, "they come faster than the flow takes them");
        } else {
            let message =
                Message { origin: Some(origin.clone()), ..Message::new(Bytes::copy_from_slice(&buffer[..length])) };
            let message = message.with_headers(Headers::default().text(REMOTE_ADDRESS, sender.to_string()));
            waiting_bytes += message.size() + size_of::<Message>();
            waiting.push(message);
        }
    }
    let lost = unconfirmed - OptionFuture::from(receipt).await.unwrap_or(0) + waiting.len();
    if lost > 0 {
        drop_some(lost, "the component stopped before they were stored");
    }
    Ok(())
}
