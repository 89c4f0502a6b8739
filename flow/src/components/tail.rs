//! The settings of `tail`. The work is in [`crate::tail`].

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allow::Allowed;
use crate::component::{Category, Component, Context, Feed, Id, Input, Part, Size, Span};
use crate::tail::{Encoding, Patterns, Rules};

/// Follows growing files, and makes a message of each line.
///
/// It goes on where it stopped, follows rotation by rename and by copytruncate, and never changes a file. The body is
/// the line's bytes without its end. It sets the headers `file_path` and `file_offset`, `line_cut` on a line that was
/// too long, and `file_encoding` on a line in UTF-16.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tail {
    /// Absolute paths. `*`, `?`, `[a-z]` and `{a,b}` match within a name, and `**` any number of directories.
    paths: Vec<String>,
    /// Files and directories to leave out. A pattern without `/` is for the name alone.
    #[serde(default)]
    exclude: Vec<String>,
    /// Where to begin in the files that are there at the very first start. Later files are always read whole.
    #[serde(default)]
    start: Start,
    /// How lines end in a file without a byte order mark. `bytes` is right for UTF-8, Latin-1 and the like.
    #[serde(default)]
    encoding: Encoding,
    /// A longer line is cut to this, and its rest is skipped.
    #[serde(default = "max_line")]
    max_line: Size,
    /// A rotated or deleted file is read on until it has been quiet for this long.
    #[serde(default = "grace")]
    grace: Span,
    /// How often the paths are looked at, even if the operating system has told of no change.
    #[serde(default = "rescan")]
    rescan: Span,
    /// With more files than this, the idle ones are closed and watched by their paths.
    #[serde(default = "max_open_files")]
    max_open_files: u32,
    /// How long the position in a file is kept after the file has gone, in case it comes back.
    #[serde(default = "forget_after")]
    forget_after: Span,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Start {
    #[default]
    Beginning,
    End,
}

fn max_line() -> Size {
    Size(1 << 20)
}

fn grace() -> Span {
    Span::seconds(5)
}

fn rescan() -> Span {
    Span::seconds(1)
}

fn max_open_files() -> u32 {
    512
}

fn forget_after() -> Span {
    Span::seconds(24 * 3600)
}

impl Tail {
    fn patterns(&self) -> Result<Patterns> {
        Patterns::new(&self.paths, &self.exclude)
    }
}

#[async_trait]
impl Component for Tail {
    const TYPE: &str = "tail";
    const CATEGORY: Category = Category::Files;
    const INPUT: Input = Input::Never;

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.max_line >= Size(2), "max_line must be 2 bytes at least");
        ensure!(self.rescan >= Span::millis(10), "rescan must be 10ms at least");
        ensure!(self.max_open_files > 0, "max_open_files must be 1 at least");
        self.patterns().map(drop)
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        self.patterns()?.bases().try_for_each(|base| allowed.directories.check(base))
    }

    fn is_pinned(&self, _has_input: bool) -> bool {
        true
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let rules = Rules {
            patterns: self.patterns()?,
            allowed: context.allowed().directories.clone(),
            encoding: self.encoding,
            max_line: context.capped(self.max_line).0 as usize,
            max_open: self.max_open_files as usize,
            grace: self.grace.0,
            rescan: self.rescan.0,
            forget_after: self.forget_after.0,
            starts_at_end: self.start == Start::End,
            seed: Id::at(context.node().as_bytes(), 0).0,
        };
        Ok(Feed::spawn(|feed| crate::tail::run(rules, context, feed)))
    }
}
