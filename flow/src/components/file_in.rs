//! The settings of `file-in`. The work is in [`crate::store`].

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allow::Allowed;
use crate::component::{Category, Component, Context, Feed, Input, Part, Size, Span};
use crate::endpoint::{EndpointName, Purpose};
use crate::expression::Template;
use crate::store::{
    After, Fetcher, Fetching, Glob, Selection, TooLarge, Watching, check_directory, check_new_path, watch,
};

/// Picks up whole files from a directory: it lists them, fetches them, or does both.
///
/// Each file is taken once, and again if it changes. It sets the headers `file_path`, `relative_path`, `filename`,
/// `file_size` and `file_modified`, and on the parts of a split file `file_offset`, `file_part` and `file_part_last`.
/// Without `every` or `cron` it lists once a second, and a server every ten.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileIn {
    /// A server of the type `s3`, `sftp`, `ftp` or `webhdfs`. Without it the files are the node's own.
    endpoint: Option<EndpointName>,
    /// Nothing outside it is read. On the node it is an absolute path, and on S3 the start of the keys.
    #[serde(default)]
    directory: String,
    /// `both` makes a message of each file, and `list` an empty one with the headers. `fetch` takes an input, and
    /// replaces each message's body with the file at `path`.
    #[serde(default)]
    mode: Mode,
    /// Patterns such as `*.csv`, of which a file must match one. Those with a `/` are for the path below `directory`.
    #[serde(default)]
    include: Vec<String>,
    /// Patterns for files and directories to leave out.
    #[serde(default)]
    exclude: Vec<String>,
    /// Whether the directories below are listed too.
    #[serde(default)]
    recursive: bool,
    /// Whether names that begin with a dot are listed too.
    #[serde(default)]
    hidden: bool,
    /// A file is left alone until it has not changed for this long.
    #[serde(default = "min_age")]
    min_age: Span,
    /// For `fetch`: the file, below `directory`.
    #[serde(default = "path")]
    path: Template,
    /// What is done with a file once its messages are confirmed.
    #[serde(default)]
    after: After,
    /// For `move`: a directory below `directory`, which is not listed.
    #[serde(default = "move_to")]
    move_to: String,
    /// The most that one message takes of a file. The node's `max_message_size` is never passed.
    #[serde(default = "max_size")]
    max_size: Size,
    /// A larger file is left where it is and told of at `failure`, or split at line ends where it has any.
    #[serde(default)]
    too_large: TooLarge,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Both,
    List,
    Fetch,
}

fn min_age() -> Span {
    Span::seconds(5)
}

fn path() -> Template {
    Template::parse("${relative_path}").unwrap_or_default()
}

fn move_to() -> String {
    "done".to_owned()
}

fn max_size() -> Size {
    Size(16 << 20)
}

impl FileIn {
    fn move_to(&self) -> &str {
        self.move_to.trim_end_matches('/')
    }

    fn selection(&self) -> Result<Selection> {
        let glob = |text: &String| {
            ensure!(Path::new(text).is_relative(), "{text:?} must be relative to the directory");
            Glob::new(text)
        };
        Ok(Selection {
            include: self.include.iter().map(glob).collect::<Result<_>>().context("include")?,
            exclude: self.exclude.iter().map(glob).collect::<Result<_>>().context("exclude")?,
            is_recursive: self.recursive,
            takes_hidden: self.hidden,
            done: (self.after == After::Move).then(|| self.move_to().to_owned()),
        })
    }
}

#[async_trait]
impl Component for FileIn {
    const TYPE: &str = "file-in";
    const CATEGORY: Category = Category::Files;
    const ENDPOINT: Option<Purpose> = Some(Purpose::Files);
    const INPUT: Input = Input::Optional;

    fn check(&self, has_input: bool) -> Result<()> {
        ensure!(has_input || self.mode != Mode::Fetch, "with mode = \"fetch\" it needs an input");
        ensure!(!has_input || self.mode == Mode::Fetch, "it takes an input only with mode = \"fetch\"");
        ensure!(self.mode != Mode::List || self.after == After::Keep, "files that are only listed must be kept");
        let selects = !self.include.is_empty() || !self.exclude.is_empty() || self.recursive || self.hidden;
        ensure!(
            self.mode != Mode::Fetch || !selects,
            "include, exclude, recursive and hidden are for listing, not fetch"
        );
        ensure!(self.max_size > Size(0), "max_size must be 1 byte at least");
        check_new_path(self.move_to()).context("move_to")?;
        self.selection().map(drop)
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        check_directory(self.endpoint.as_ref(), &self.directory, allowed)
    }

    fn is_pinned(&self, _has_input: bool) -> bool {
        self.endpoint.is_none()
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let fetching = Fetching {
            store: context.store(&self.directory).await?,
            min_age: self.min_age.0,
            max_size: context.capped(self.max_size).0,
            too_large: self.too_large,
            after: self.after,
            move_to: self.move_to().to_owned(),
        };
        if self.mode == Mode::Fetch {
            return Ok(Part::Processor(Box::new(Fetcher::new(fetching, self.path.clone(), context))));
        }
        let (selection, fetches) = (self.selection()?, self.mode == Mode::Both);
        let rules = Watching { fetching, selection, fetches };
        Ok(Feed::spawn(|feed| watch(rules, context, feed)))
    }
}
