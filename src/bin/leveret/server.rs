//! Runs one node until it is told to stop.

use std::future::pending;

use anyhow::anyhow;
use leveret_broker::node::{Node, Port, Settings};
use leveret_cluster::link::Stream;
use leveret_mgmt_api::{Peer, serve_connection};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tracing::info;

use crate::process::{StopSignals, return_freed_memory};
use crate::trial::{self, Member};

pub async fn run(settings: Settings, member: Option<Member>) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let (node, control_streams) = Node::open(settings.clone()).await?;
    let http = settings.listen(Port::Http)?;
    let (version, data_dir) = (env!("CARGO_PKG_VERSION"), settings.data_dir.display());
    info!("Leveret {version}, node {}, data in {data_dir}", node.name());
    info!("HTTP API on http://{}, cluster port {}", settings.address(Port::Http), settings.address(Port::Cluster));
    tokio::spawn(return_freed_memory());
    tokio::spawn(serve_api(node.clone(), http, control_streams));

    let start = async {
        match member {
            Some(member) => member.start(&node).await,
            None => node.start().await,
        }
    };
    let parent_gone = async { if member.is_some() { trial::until_parent_lets_go().await } else { pending().await } };
    let outcome = tokio::select! {
        Err(error) = start => Err(error.into()),
        () = signals.next() => Ok(()),
        () = parent_gone => Ok(()),
    };
    tokio::select! {
        stopped = node.stop_app() => outcome.and(Ok(stopped?)),
        () = signals.next() => Err(anyhow!("stopped at once on a second signal")),
    }
}

async fn serve_api(node: Node, http: TcpListener, mut control_streams: mpsc::Receiver<Stream>) {
    let controlled = node.clone();
    let control = async move {
        while let Some(stream) = control_streams.recv().await {
            tokio::spawn(serve_connection(stream, controlled.clone(), Peer::Cookie));
        }
    };
    tokio::spawn(control);
    loop {
        let (socket, from, place) = node.http_gate().accept(&http).await;
        socket.set_nodelay(true).ok();
        let connection = serve_connection(socket, node.clone(), Peer::Http(from));
        tokio::spawn(async move {
            connection.await;
            drop(place);
        });
    }
}
