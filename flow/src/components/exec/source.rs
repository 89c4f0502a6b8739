//! A run at each tick of the schedule.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;

use super::process::{Process, discard, read_whole};
use super::{Exec, Stdout};
use crate::component::{Context, Feed, Message, Size};
use crate::text::line_at;

const USUAL_INTERVAL: Duration = Duration::from_secs(60);
/// As much as a pipe holds.
const READ_BYTES: usize = 64 << 10;

struct Source {
    exec: Arc<Exec>,
    max_output: Size,
    origin: Arc<str>,
    feed: Feed,
}

pub async fn run(exec: Arc<Exec>, max_output: Size, context: Context, feed: Feed) -> Result<()> {
    let origin = format!("exec:{}", exec.command.display()).into();
    let (source, mut ticker) = (Source { exec, max_output, origin, feed }, context.ticker(USUAL_INTERVAL));
    let runs = async {
        loop {
            ticker.tick().await;
            context.count("runs", 1);
            source.run_once().await?;
        }
    };
    source.feed.unless_stopped(runs).await.unwrap_or(Ok(()))
}

impl Source {
    async fn run_once(&self) -> Result<()> {
        let exec = &*self.exec;
        let process = Process::start(exec.invocation(&Message::new(""))?).await.with_context(|| exec.cannot_run())?;
        let (mut output, limit) = (Vec::new(), exec.time_limits());
        let ending = match exec.output {
            Stdout::Whole => process.run(&[], limit, |stdout| read_whole(stdout, self.max_output, &mut output)).await,
            // Under back pressure, what it has printed takes any time to read.
            Stdout::Lines => {
                process.run(&[], (exec.timeout, Duration::MAX), |stdout| self.send_lines(stdout, &mut output)).await
            }
            Stdout::Drop => process.run(&[], limit, discard).await,
        };
        let message = self.message(output.into()).with_headers(&ending.headers(exec));
        let made = ending.fault.map(|fault| message.failed(&fault));
        self.feed.store(made.or((!message.body.is_empty()).then_some(message)).into_iter().collect()).await;
        Ok(())
    }

    /// The program is not read while a batch awaits its confirm, so back pressure reaches it through the pipe.
    /// A last line without an end is left in `rest`, since only the program's status tells whether it is whole.
    async fn send_lines(&self, stdout: ChildStdout, rest: &mut Vec<u8>) -> Result<()> {
        let (mut reader, mut line, mut batch) = (BufReader::with_capacity(READ_BYTES, stdout), Vec::new(), Vec::new());
        let (most, mut is_skipping) = (self.max_output, false);
        while (&mut reader).take(most.0 + "\r\n".len() as u64).read_until(b'\n', &mut line).await? > 0 {
            let text = &line[line_at(&line, 0).unwrap_or_default().0];
            match text.split_at_checked(most.0 as usize) {
                _ if is_skipping => {}
                Some((start, [_, ..])) => {
                    let cut = self.message(Bytes::copy_from_slice(start));
                    batch.push(cut.failed(&format!("the line is longer than {most}, and was cut")));
                }
                _ if !line.ends_with(b"\n") => rest.extend_from_slice(text),
                _ => batch.push(self.message(Bytes::copy_from_slice(text))),
            }
            is_skipping = !line.ends_with(b"\n");
            line.clear();
            if !reader.buffer().contains(&b'\n') {
                self.feed.store(std::mem::take(&mut batch)).await;
            }
        }
        Ok(())
    }

    fn message(&self, body: Bytes) -> Message {
        Message { origin: Some(self.origin.clone()), ..Message::new(body) }
    }
}
