//! Stores loads in the order in which they are given, without waiting for one before it sends the next.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use leveret_broker::Broker;
use leveret_broker::ops::{Load, Outlet, Published, Session};
use tokio::sync::{mpsc, oneshot};

use super::local::until_unblocked;
use crate::engine::pump::Outcomes;

type Answer = oneshot::Sender<Vec<Published>>;

#[derive(Clone)]
pub struct Conveyor(mpsc::UnboundedSender<(Load, Answer)>);

impl Conveyor {
    /// Loads wait while an alarm blocks publishers.
    pub fn new(session: &Session, broker: &Broker) -> Self {
        Self::spawn(session, Some(broker.clone()))
    }

    pub fn despite_alarms(session: &Session) -> Self {
        Self::spawn(session, None)
    }

    fn spawn(session: &Session, alarms: Option<Broker>) -> Self {
        let (sender, loads) = mpsc::unbounded_channel();
        tokio::spawn(convey(session.outlet(), loads, alarms));
        Self(sender)
    }

    /// It waits for as long as it takes: to give up and send again would only make duplicates.
    pub fn send(&self, load: Load) -> Outcomes {
        let ((answer, outcomes), keeps_it_running) = (oneshot::channel(), self.clone());
        self.0.send((load, answer)).ok();
        Box::pin(async move {
            let outcomes = outcomes.await;
            drop(keeps_it_running);
            outcomes.context("the node is stopping")
        })
    }
}

async fn convey(
    mut outlet: Outlet,
    mut loads: mpsc::UnboundedReceiver<(Load, Answer)>,
    alarms: Option<Broker>,
) -> Result<()> {
    let (mut waiting, mut unanswered) = (VecDeque::<(Load, Answer)>::new(), VecDeque::<Answer>::new());
    loop {
        let unblocked = async { if let Some(broker) = &alarms { until_unblocked(broker).await } else { Ok(()) } };
        tokio::select! {
            biased;
            unblocked = unblocked, if !waiting.is_empty() => {
                unblocked?;
                for (load, answer) in waiting.drain(..).filter(|(_, answer)| !answer.is_closed()) {
                    outlet.send(load);
                    unanswered.push_back(answer);
                }
            }
            outcomes = outlet.outcomes() => {
                let outcomes = outcomes?;
                unanswered.pop_front().map(|answer| answer.send(outcomes));
            }
            load = loads.recv() => waiting.push_back(load.context("nobody is left to send or to wait")?),
        }
    }
}
