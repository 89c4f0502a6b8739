//! The settings of `file-out`. The work is in [`crate::store`] and [`crate::rolling`].

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allow::Allowed;
use crate::component::{Category, Component, Context, Id, Part, Size, Span};
use crate::compression::Compression;
use crate::expression::Template;
use crate::rolling::{Naming, Roller, Rules};
use crate::store::{Conflict, Local, Putter, check_new_path};

const MOST_OPEN_FILES: u32 = 1000;

/// Writes messages to files: many to each rolling file, or a file for each message.
///
/// A file has a hidden name until it is complete, and a message is acknowledged only once it is on the disk.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileOut {
    /// An absolute path, which is made if it is missing. Nothing is written outside it.
    directory: PathBuf,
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
    const TYPE: &str = "file-out";
    const CATEGORY: Category = Category::Files;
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
        allowed.directories.check(&self.directory)
    }

    fn is_pinned(&self, _has_input: bool) -> bool {
        true
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let store = Arc::new(Local::new(&self.directory, &context.allowed().directories));
        let (path, compression) = (self.path.clone(), self.compression);
        let rules = Rules {
            store: store.clone(),
            path: path.clone(),
            naming: self.name_by,
            node: context.node().to_owned(),
            compression,
            delimiter: self.delimiter.clone().into(),
            max_bytes: self.roll_size.0,
            max_count: self.roll_count.unwrap_or(u64::MAX),
            max_age: self.roll_age.0,
            max_idle: self.roll_idle.map(|idle| idle.0),
            max_open: self.max_open_files as usize,
        };
        let maker =
            Id::at(&postcard::to_stdvec(&[context.node(), context.vhost(), context.flow(), context.name()])?, 0);
        // In either mode, since the mode may have been changed while files were unfinished.
        let roller = Roller::open(rules, (context.state().await?, context)).await?;
        Ok(Part::Processor(match self.mode {
            Mode::Rolling => Box::new(roller),
            Mode::Each => Box::new(Putter { store, path, compression, conflict: self.on_conflict, maker }),
        }))
    }
}
