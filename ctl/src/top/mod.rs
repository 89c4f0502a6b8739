//! `leveretctl top`: the nodes, the totals and the busiest queues or connections, drawn anew every second.

mod frame;
mod terminal;
mod view;

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use hyper::Method;
use leveret_os::process::StopSignals;
use serde::Deserialize;
use serde_json::{Value, json};

use self::frame::Snapshot;
use self::terminal::{Key, Screen};
use self::view::View;
use crate::client::{Call, Refusal};
use crate::commands::Context;
use crate::failure::Failure;

/// Where there is no screen to fill.
const PRINTED_ROWS: usize = 20;
/// The API's longest page.
const MAX_ROWS: usize = 500;
/// A node answers within a second even when others are down, so after this it is the one that is silent.
const LONGEST_ANSWER: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Options {
    /// Seconds between two updates
    #[arg(short, long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    interval: u32,
    /// Begin with the connections, not the queues
    #[arg(long)]
    connections: bool,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Value>,
}

/// In a pipe, it prints one frame.
pub async fn run(mut context: Context<'_>, options: Options) -> Result<(), Failure> {
    let view = View::new(options.connections);
    if io::stdout().is_terminal() && io::stdin().is_terminal() {
        let mut signals = StopSignals::catch()?;
        return tokio::select! {
            outcome = watch(&mut context, view, Duration::from_secs(options.interval.into())) => outcome,
            () = signals.next() => Ok(()),
        };
    }
    let snapshot = fetch(&mut context, view, PRINTED_ROWS).await?;
    context.warn_of_missing_nodes();
    let lines = frame::draw(&snapshot).into_iter().map(|line| line.text);
    let report = json!({ "overview": snapshot.overview, "nodes": snapshot.nodes, "items": snapshot.items });
    Ok(context.output.either(&report, lines)?)
}

async fn watch(context: &mut Context<'_>, mut view: View, interval: Duration) -> Result<(), Failure> {
    let mut screen = Screen::take()?;
    let (mut lines, mut pause) = (Vec::new(), Duration::ZERO);
    loop {
        let rows = screen.height().clamp(1, MAX_ROWS);
        let update = async {
            tokio::time::sleep(pause).await;
            tokio::time::timeout(LONGEST_ANSWER, fetch(context, view, rows)).await
        };
        tokio::select! {
            answer = update => {
                pause = interval;
                // A node that is being restarted is worth watching too, so its absence only shows.
                lines = match answer {
                    Ok(Ok(snapshot)) => frame::draw(&snapshot),
                    Ok(Err(failure)) => frame::trouble(failure.text()),
                    Err(_) => frame::trouble(&format!("{} does not answer", context.client.node)),
                };
            }
            key = screen.key() => match key {
                Key::Quit => return Ok(()),
                Key::Change(change) => (view, pause) = (view.after(change), Duration::ZERO),
                Key::Resize => pause = Duration::ZERO,
            }
        }
        screen.show(&lines)?;
    }
}

async fn fetch(context: &mut Context<'_>, view: View, rows: usize) -> Result<Snapshot, Failure> {
    let client = &mut context.client;
    let overview = client.get(&["overview"]).await?;
    let nodes = client.fetch(Call::new(Method::GET, &["nodes"]).query("columns", view::fields(view::NODES))).await?;
    let page = client.fetch(view.first_page(context.chosen_vhost, rows)).await;
    let Page { items } = page.map_err(Refusal::missing(Failure::no_vhost(context.vhost)))?;
    Ok(Snapshot { view, overview, nodes, items, missing_nodes: client.missing_nodes().map(str::to_owned) })
}
