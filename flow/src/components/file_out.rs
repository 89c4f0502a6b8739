//! The settings of `file-out`. The work is in [`crate::output`].

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allow::Allowed;
use crate::component::{Category, Component, Context, Id, Part, Size, Span};
use crate::compression::Compression;
use crate::endpoint::{EndpointName, Purpose};
use crate::expression::Template;
use crate::net::Unreachable;
use crate::output::{FILE_OUT, Joiner, Ledger, Naming, Putter, Roller, Rules};
use crate::store::{Conflict, TEMPORARY_PREFIX, check_directory, check_new_path};

const MOST_OPEN_FILES: u32 = 1000;

/// Writes messages to files: many to each rolling file, or a file for each message.
///
/// A file has a hidden name until it is complete, and a message is acknowledged only once it is safe.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileOut {
    /// A server of the type `s3`, `sftp`, `ftp` or `webhdfs`. Without it the files are the node's own.
    endpoint: Option<EndpointName>,
    /// It is made if it is missing, and nothing is written outside it. On the node it is an absolute path, and on S3 the
    /// start of the keys.
    #[serde(default)]
    directory: String,
    /// The file below `directory`, such as `${date('%Y/%m/%d')}/shop.log` or `${filename}`. A rolling file's name gets
    /// a mark of its own before the extension.
    path: Template,
    /// `rolling` appends messages to a file until it is complete. `each` makes a file of each message.
    #[serde(default)]
    mode: Mode,
    /// Its extension is added to the name.
    #[serde(default)]
    compression: Compression,
    /// For `each`, if the name is taken: fail unless the file has the same bytes, add a number, replace the file, or
    /// drop the message.
    #[serde(default)]
    on_conflict: Conflict,
    /// For `each`: the parts of a file that `file-in` has split become one file again.
    #[serde(default = "yes")]
    join_parts: bool,
    /// For `rolling`: what follows each message.
    #[serde(default = "delimiter")]
    #[schemars(extend("format" = "multiline"))]
    delimiter: String,
    /// A rolling file is complete once it has this many bytes, before compression.
    #[serde(default = "roll_size")]
    roll_size: Size,
    /// A rolling file is complete once it has this many messages.
    #[serde(default)]
    roll_count: Option<u64>,
    /// A rolling file is complete this long after its first message.
    #[serde(default = "roll_age")]
    roll_age: Span,
    /// A rolling file is complete this long after its last message.
    #[serde(default)]
    roll_idle: Option<Span>,
    /// The mark in a rolling file's name: the time with the node and a count, or its first message's stream offset.
    #[serde(default)]
    name_by: Naming,
    /// With more rolling files than this, the one that has been idle for longest is completed.
    #[serde(default = "max_open_files")]
    max_open_files: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Rolling,
    Each,
}

fn yes() -> bool {
    true
}

fn delimiter() -> String {
    "\n".to_owned()
}

fn roll_size() -> Size {
    Size(128 << 20)
}

fn roll_age() -> Span {
    Span::seconds(60)
}

fn max_open_files() -> u32 {
    64
}

#[async_trait]
impl Component for FileOut {
    const TYPE: &str = FILE_OUT;
    const CATEGORY: Category = Category::Files;
    const ENDPOINT: Option<Purpose> = Some(Purpose::Files);
    const OUTPUTS: &[&str] = &[];

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.roll_size > Size(0) && self.roll_count != Some(0), "roll_size and roll_count must be above 0");
        let is_instant = self.roll_age.0.is_zero() || self.roll_idle.is_some_and(|idle| idle.0.is_zero());
        ensure!(!is_instant, "roll_age and roll_idle must be above 0");
        ensure!(
            (1..=MOST_OPEN_FILES).contains(&self.max_open_files),
            "max_open_files must be from 1 to {MOST_OPEN_FILES}"
        );
        let start = self.path.literal().map_or_else(|| format!("{}*", self.path.prefix()), str::to_owned);
        check_new_path(&start).context("path")
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        check_directory(self.endpoint.as_ref(), &self.directory, allowed)
    }

    fn is_pinned(&self, _has_input: bool) -> bool {
        self.endpoint.is_none()
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let (store, path, compression) = (context.store(&self.directory).await?, self.path.clone(), self.compression);
        // Little is sent at first, so a wrong password would otherwise show only when a file is complete.
        if let Err(error) = store.version(TEMPORARY_PREFIX).await
            && error.is::<Unreachable>()
        {
            return Err(error);
        }
        let (node, machine) = (context.node().to_owned(), self.endpoint.is_none().then_some(context.node()));
        let maker = Id::at(&postcard::to_stdvec(&(machine, context.vhost(), context.flow(), context.name()))?, 0);
        // In either mode, since the mode may have been changed while files were unfinished.
        let (ledger, leftovers) = Ledger::open(store.clone(), (context.state().await?, context), &node).await?;
        if self.mode == Mode::Each {
            let (joiner, joins, conflict) = (Joiner::new(ledger, leftovers)?, self.join_parts, self.on_conflict);
            return Ok(Part::Processor(Box::new(Putter { joiner, joins, path, compression, conflict, maker })));
        }
        let rules = Rules {
            store,
            path,
            naming: self.name_by,
            node,
            compression,
            delimiter: self.delimiter.clone().into(),
            max_bytes: self.roll_size.0,
            max_count: self.roll_count.unwrap_or(u64::MAX),
            max_age: self.roll_age.0,
            max_idle: self.roll_idle.map(|idle| idle.0),
            max_open: self.max_open_files as usize,
        };
        Ok(Part::Processor(Box::new(Roller::new(rules, ledger))))
    }
}
