//! A handle's requests that have one answer each, and may be put again to another leader.

use std::collections::VecDeque;

use leveret_cluster::raft::Millis;

use super::Session;
use crate::engine::api::{Browse, Event, Query, QueueError};
use crate::engine::{Context, Token};
use crate::ids::{ClientId, QueueId};
use crate::queue::note::Ask;

pub enum Asker {
    Get(ClientId, u64),
    Browse(ClientId, u64, Box<Browse>),
    Query(Token, Query),
}

struct Question {
    number: u64,
    asker: Asker,
    /// The number of the asker's last publish, which the answer must take into account.
    after: Option<u64>,
    give_up_at: Millis,
    is_sent: bool,
}

/// Oldest first, which is also the order of their deadlines.
#[derive(Default)]
pub struct Questions {
    open: VecDeque<Question>,
    last_number: u64,
}

impl Questions {
    pub fn add(&mut self, asker: Asker, after: Option<u64>, give_up_at: Millis) {
        self.last_number += 1;
        self.open.push_back(Question { number: self.last_number, asker, after, give_up_at, is_sent: false });
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.open.front().map(|question| question.give_up_at)
    }

    pub fn begin_again(&mut self) {
        self.open.iter_mut().for_each(|question| question.is_sent = false);
    }

    pub fn send(&mut self, session: Session, first_unanswered_publish: u64, context: &mut Context) {
        for open in &mut self.open {
            if !open.is_sent && open.after.is_none_or(|publish| publish < first_unanswered_publish) {
                open.is_sent = true;
                let question = open.number;
                let ask = match &open.asker {
                    Asker::Browse(.., browse) => Ask::Browse { question, browse: browse.clone() },
                    Asker::Get(..) => Ask::Get { question },
                    Asker::Query(_, query) => {
                        Ask::Query { question, kind: query.kind.clone(), is_clients: query.client.is_some() }
                    }
                };
                session.ask(ask, context);
            }
        }
    }

    pub fn take(&mut self, number: u64) -> Option<Asker> {
        let index = self.open.binary_search_by_key(&number, |question| question.number).ok()?;
        self.open.remove(index).map(|question| question.asker)
    }

    /// Gives up on those whose deadline is no later than `now`.
    pub fn fail(&mut self, queue: QueueId, now: Millis, error: QueueError, context: &mut Context) {
        while let Some(question) = self.open.pop_front_if(|question| question.give_up_at <= now) {
            match question.asker {
                Asker::Get(client, ticket) => context.tell(client, Event::Got { queue, ticket, result: Err(error) }),
                Asker::Browse(client, ticket, _) => {
                    context.tell(client, Event::Browsed { queue, ticket, result: Err(error) })
                }
                Asker::Query(token, query) => context.answer_query(token, query, Err(error)),
            }
        }
    }
}
