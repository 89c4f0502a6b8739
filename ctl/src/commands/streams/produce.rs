//! `stream produce`. One request is under way at a time, which keeps the order, and holds all that came during the last.

use std::io::{self, ErrorKind, IsTerminal, Read};

use clap::Args;
use hyper::Method;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use super::lookup::{Stream, missing};
use crate::client::{Call, Refusal};
use crate::commands::waiting::stop_signal;
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};
use crate::text_input::{without_line_end, without_mark};

const READ_BYTES: usize = 64 << 10;
/// How far the reading runs ahead, and so the size of a request.
const READS_AHEAD: usize = 32;
/// With the reads that complete it, such a line still fits in one request.
const MAX_LINE_BYTES: usize = 6 << 20;

#[derive(Args)]
pub struct Produce {
    stream: Name,
    /// Take what precedes a line's first separator as its key, which chooses the partition
    #[arg(long)]
    parse_keys: bool,
    /// Between key and value; implies --parse-keys [default: a tab]
    #[arg(long, value_name = "TEXT", value_parser = separator)]
    separator: Option<String>,
    /// The value that deletes its key, such as null; implies --parse-keys
    #[arg(long, value_name = "TEXT")]
    tombstone: Option<String>,
}

pub fn separator(text: &str) -> Result<String, &'static str> {
    let is_sound = !text.is_empty() && !text.contains(['\n', '\r']);
    is_sound.then(|| text.to_owned()).ok_or("a separator cannot be empty, nor hold a line break")
}

#[derive(Deserialize)]
struct Stored {
    stored: u64,
}

/// Empty lines are counted, so that the numbers are an editor's, but make no record.
#[derive(Default)]
struct Tally {
    records: u64,
    lines_stored: u64,
    /// Sent, with no answer that says whether they were stored.
    lines_in_doubt: u64,
}

/// The lines at the start of some input that can be stored.
#[derive(Debug, Default, PartialEq)]
struct Sound {
    lines: u64,
    bytes: usize,
    /// What is wrong with the line after them.
    fault: Option<String>,
}

impl Produce {
    pub async fn run(mut self, mut context: Context<'_>) -> Result<(), Failure> {
        if self.parse_keys || self.tombstone.is_some() {
            self.separator.get_or_insert_with(|| "\t".to_owned());
        }
        // Before a person has typed anything.
        Stream::find(&mut context, &self.stream).await?;
        let (mut tally, stop) = (Tally::default(), stop_signal()?);
        let outcome = tokio::select! {
            outcome = self.store_all(&mut context, &mut tally) => outcome,
            () = stop => Err(Failure::new(Exit::Failed, "Interrupted.")),
        };
        let (output, records) = (context.output, tally.records);
        let summary = format!("Stored {records} {}", if records == 1 { "record" } else { "records" });
        if output.is_json() {
            output.json(&json!({ "stored": records, "lines": tally.lines_stored }))?;
        } else {
            output.banner(&summary)?;
        }
        outcome.map_err(|failure| failure.followed_by(&tally.describe()))
    }

    async fn store_all(&self, context: &mut Context<'_>, tally: &mut Tally) -> Result<(), Failure> {
        let (mut reads, mut unsent, mut is_over) = (read_ahead(), Vec::new(), false);
        // It would be drawn over what a person types.
        let progress = (!io::stdin().is_terminal()).then(|| context.output.progress("Stored", None));
        while !is_over {
            let mut pieces = Vec::new();
            is_over = reads.recv_many(&mut pieces, READS_AHEAD).await == 0;
            for piece in pieces {
                unsent.extend_from_slice(&piece?);
            }
            let bad_line = |number, cause| Failure::new(Exit::BadData, format!("line {number}: {cause}"));
            if is_over && tally.lines_stored == 0 && without_line_end(&unsent).contains(&b'\r') {
                return Err(bad_line(1, "the lines end in CR alone; save them with LF or CRLF".to_owned()));
            }
            if is_over && !unsent.is_empty() {
                unsent.push(b'\n');
            }
            let text = match tally.lines_stored {
                0 => without_mark(&unsent).map_err(|cause| bad_line(1, cause.to_owned()))?,
                _ => &unsent,
            };
            let Sound { lines, bytes, fault } = sound_lines(text, self.separator.as_deref());
            if lines > 0 {
                let (batch, taken) = (text[..bytes].to_vec(), unsent.len() - text.len() + bytes);
                unsent.drain(..taken);
                self.store(context, batch, lines, tally).await?;
                progress.iter().for_each(|progress| progress.set_position(tally.records));
            }
            if let Some(cause) = fault {
                return Err(bad_line(tally.lines_stored + 1, cause));
            }
        }
        Ok(())
    }

    async fn store(
        &self,
        context: &mut Context<'_>,
        batch: Vec<u8>,
        lines: u64,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        let call = Call::new(Method::POST, &["streams", context.vhost, &self.stream, "lines"])
            .query("first_line", tally.lines_stored + 1)
            .query_if_given(("separator", self.separator.as_ref()))
            .query_if_given(("tombstone", self.tombstone.as_ref()));
        tally.lines_in_doubt = lines;
        let answer = context.client.fetch(call.body(batch)).await;
        if !matches!(answer, Err(Refusal::Other(_))) {
            tally.lines_in_doubt = 0;
        }
        let Stored { stored } = answer.map_err(missing(&self.stream, context.vhost))?;
        tally.records += stored;
        tally.lines_stored += lines;
        Ok(())
    }
}

/// Each read is passed on as it is, so that a slow writer's line is not held back.
fn read_ahead() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, reads) = mpsc::channel(READS_AHEAD);
    std::thread::spawn(move || {
        let (mut input, mut buffer) = (io::stdin().lock(), vec![0; READ_BYTES]);
        loop {
            let piece = match input.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.map(|len| buffer[..len].to_vec()),
            };
            if sender.blocking_send(piece).is_err() {
                return;
            }
        }
    });
    reads
}

/// The node refuses a whole request for one bad line. Stopping before it here stores all that precede it, however the
/// input happened to be cut into requests.
fn sound_lines(text: &[u8], separator: Option<&str>) -> Sound {
    let (finder, mut sound) = (separator.map(Finder::new), Sound::default());
    for end in memchr::memchr_iter(b'\n', text) {
        let line = without_line_end(&text[sound.bytes..end]);
        if line.len() > MAX_LINE_BYTES {
            break;
        }
        if !line.is_empty() && finder.as_ref().is_some_and(|finder| finder.find(line).is_none()) {
            let fault = separator.map(|separator| format!("it has no separator {separator:?} after its key"));
            return Sound { fault, ..sound };
        }
        (sound.lines, sound.bytes) = (sound.lines + 1, end + 1);
    }
    let is_too_long = without_line_end(&text[sound.bytes..]).len() > MAX_LINE_BYTES;
    Sound { fault: is_too_long.then(|| "a line may have 6 MiB; use AMQP for larger records".to_owned()), ..sound }
}

impl Tally {
    fn describe(&self) -> String {
        let (stored, sent) = (self.lines_stored, self.lines_stored + self.lines_in_doubt);
        match (stored, self.lines_in_doubt) {
            (0, 0) => "No line was stored.".to_owned(),
            (_, 0) => format!("All up to line {stored} were stored, and none after it."),
            (0, _) => format!("Some or all up to line {sent} may have been stored, and none after it."),
            _ => {
                format!("All up to line {stored} were stored, some or all up to line {sent} may be, and none after it.")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_lines_are_taken_up_to_the_first_bad_one() {
        assert_eq!(sound_lines(b"a,1\r\n\r\nb,2\nunfinished", Some(",")), Sound { lines: 3, bytes: 11, fault: None });
        let Sound { lines, bytes, fault } = sound_lines(b"a,1\nb\nc,3\n", Some(","));
        assert_eq!((lines, bytes, fault.is_some()), (1, 4, true));
        for end in ["", "\n"] {
            let Sound { lines, fault, .. } = sound_lines(format!("a\n{}{end}", "x".repeat(7 << 20)).as_bytes(), None);
            assert_eq!((lines, fault.is_some()), (1, true));
        }
    }
}
