//! Records as lines of text, and `stream get`.

use std::io::{self, IsTerminal, Write};

use clap::Args;
use hyper::Method;
use serde_json::Value;

use super::lookup::Stream;
use super::produce::separator;
use crate::client::{Call, Refusal};
use crate::commands::Context;
use crate::failure::{Exit, Failure};
use crate::output::{Output, append_bytes, as_text, as_time, printable};

#[derive(Args, Default)]
#[command(next_help_heading = "What precedes each value, in this order")]
pub struct Layout {
    /// The partition's name
    #[arg(long)]
    print_partition: bool,
    /// The offset in that partition
    #[arg(long)]
    print_offset: bool,
    /// The time of arrival
    #[arg(long)]
    print_time: bool,
    /// The key, which is empty if there is none
    #[arg(long)]
    print_key: bool,
    /// After each of those [default: a tab]
    #[arg(long, value_name = "TEXT", value_parser = separator, default_value = "\t", hide_default_value = true)]
    separator: String,
    /// In place of a tombstone's value
    #[arg(long, value_name = "TEXT", default_value = "null", help_heading = None)]
    tombstone: String,
}

impl Layout {
    /// A line each. Returns false if nobody reads them any more.
    pub fn print(&self, partition: &str, records: Vec<Value>, output: &Output) -> io::Result<bool> {
        let (mut text, is_terminal) = (Vec::new(), io::stdout().is_terminal());
        for mut record in records {
            if output.is_json() {
                record["partition"] = partition.into();
                text.extend(as_text(&record).bytes());
            } else {
                self.render(partition, &record, is_terminal, &mut text)?;
            }
            text.push(b'\n');
        }
        output.write(&text)
    }

    fn render(&self, partition: &str, record: &Value, is_terminal: bool, text: &mut Vec<u8>) -> io::Result<()> {
        let labels = [
            self.print_partition.then(|| printable(partition)),
            self.print_offset.then(|| as_text(&record["offset"])),
            self.print_time.then(|| as_text(&as_time(&record["timestamp"]))),
        ];
        for label in labels.iter().flatten() {
            write!(text, "{label}{}", self.separator)?;
        }
        if self.print_key {
            append_bytes(&record["key"], &record["key_encoding"], is_terminal, text)?;
            text.extend(self.separator.bytes());
        }
        if record["tombstone"] == true {
            return text.write_all(self.tombstone.as_bytes());
        }
        append_bytes(&record["payload"], &record["payload_encoding"], is_terminal, text)
    }
}

pub async fn latest(mut context: Context<'_>, stream: &str, key: &str) -> Result<(), Failure> {
    let call = Call::new(Method::GET, &["streams", context.vhost, stream, "latest"]).query("key", key);
    let mut found: Value = match context.client.fetch(call).await {
        Err(Refusal::NotFound | Refusal::NoVhost) => {
            Stream::find(&mut context, stream).await?;
            return Err(Failure::new(Exit::BadData, format!("the key '{key}' has no value in stream '{stream}'")));
        }
        answer => answer?,
    };
    let record = found["record"].take();
    Layout::default().print(found["partition"].as_str().unwrap_or_default(), vec![record], context.output)?;
    Ok(())
}
