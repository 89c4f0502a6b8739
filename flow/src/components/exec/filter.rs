//! A run for each message, from standard input to standard output.

use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;

use super::process::{Process, discard, read_whole};
use super::{Exec, Stdout};
use crate::component::errand::Errand;
use crate::component::{Headers, Message, Outcome, SUCCESS, Size};
use crate::text::line_at;

pub struct Filter {
    pub exec: Arc<Exec>,
    pub max_output: Size,
}

#[async_trait]
impl Errand for Filter {
    async fn run(&self, message: &Message) -> Result<Outcome> {
        let exec = &*self.exec;
        let started = match exec.invocation(message) {
            Ok(command) => Process::start(command).await,
            Err(error) => return Ok(Outcome::failure(&error)),
        };
        let process = match started {
            Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => return Ok(Outcome::failure(&error.into())),
            started => started.with_context(|| exec.cannot_run())?,
        };
        let (mut output, limit) = (Vec::new(), exec.time_limits());
        let ending = match exec.output {
            Stdout::Drop => process.run(&message.body, limit, discard).await,
            _ => process.run(&message.body, limit, |stdout| read_whole(stdout, self.max_output, &mut output)).await,
        };
        let marked = message.with_headers(&ending.headers(exec));
        Ok(match (ending.fault, exec.output) {
            (Some(fault), _) => Outcome::Failure(fault, Some(marked)),
            (None, Stdout::Whole) => Outcome::Change(SUCCESS, marked.with_body(output)),
            (None, Stdout::Drop) => Outcome::Change(SUCCESS, marked),
            (None, Stdout::Lines) => {
                Outcome::Fork(Box::new((0..).zip(lines(output.into())).map(move |(index, line)| {
                    (SUCCESS, marked.with_body(line).with_headers(Headers::default().integer("split_index", index)))
                })))
            }
        })
    }
}

fn lines(output: Bytes) -> impl Iterator<Item = Bytes> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let line;
        (line, start) = line_at(&output, start)?;
        Some(output.slice(line))
    })
}
