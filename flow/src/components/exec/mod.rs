//! `exec`: a program as a source, or as a filter.

mod filter;
mod invocation;
mod process;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use leveret_os::process::check_program;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::filter::Filter;
use crate::allow::Allowed;
use crate::component::errand;
use crate::component::{Category, Component, Context, Feed, Input, Message, Part, Secret, Size, Span};
use crate::expression::Template;

/// Runs a program, on a schedule or once for each message.
///
/// Without an incoming connection it is a source, which runs the program every minute unless `every` or `cron` says
/// otherwise, and never twice at once. With one it is a filter: the body is the program's standard input.
///
/// There is no shell. The program sees only `PATH`, `LANG` and the variables given here. It is killed with its process
/// group when it is over a limit or the component stops, and what it leaves running is killed when it ends.
///
/// It sets `exec_status`, or `exec_signal` if the program was killed, and `exec_stderr` with the last 4 KiB of standard
/// error. A source's lines lack these if they leave before the program ends, and a filter's lines also get
/// `split_index`. Any end but status 0 goes to `failure`: a filter's input, or what a source has printed and not sent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// The absolute path of the program, which `flow.allow.commands` must list.
    command: PathBuf,
    /// Each is one argument, whatever it holds. A message that would make one begin with `-` fails, unless it comes
    /// after the argument `--`.
    #[serde(default)]
    arguments: Vec<Template>,
    /// What becomes of standard output: `whole` is one body, `lines` a message for each line, and with `drop` a
    /// filter's message keeps its body. A source makes no message of an empty output.
    #[serde(default)]
    output: Stdout,
    /// Variables whose names begin with `FLOW_` or `LC_`, and `LANG` and `TZ`. Others could make a program load code.
    #[serde(default)]
    environment: BTreeMap<String, Template>,
    /// The same, with values that are never shown.
    #[serde(default)]
    secret_environment: BTreeMap<String, Secret>,
    /// The working directory, which `flow.allow.directories` must cover. The default is `/`.
    directory: Option<PathBuf>,
    /// How long one run may take. The default is 1m, but a source of `lines` may run for ever.
    timeout: Option<Span>,
    /// The most that one run may print. For a source of `lines` it is the longest line, and a longer one is cut and
    /// goes to `failure`.
    #[serde(default = "usual_max_output")]
    max_output: Size,
    /// How many runs a filter may have at once, up to 64. The messages leave in the order in which they came.
    #[serde(default = "one")]
    concurrency: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Stdout {
    #[default]
    Whole,
    Lines,
    Drop,
}

const USUAL_TIMEOUT: Span = Span::seconds(60);
const GRACE: Duration = Duration::from_secs(5);

fn usual_max_output() -> Size {
    Size(16 << 20)
}

fn one() -> usize {
    1
}

#[async_trait]
impl Component for Exec {
    const TYPE: &str = "exec";
    const CATEGORY: Category = Category::System;
    const INPUT: Input = Input::Optional;
    const SECRETS_GO_TO: &[&str] = &["command", "arguments", "environment", "directory"];

    fn check(&self, has_input: bool) -> Result<()> {
        ensure!(!self.command.to_string_lossy().contains("${"), "command: a message cannot choose the program");
        ensure!(self.directory.iter().all(|path| path.is_absolute()), "directory must be an absolute path");
        ensure!(self.timeout.is_none_or(|timeout| !timeout.0.is_zero()), "timeout must be above 0");
        ensure!(self.max_output.0 > 0, "max_output must be above 0");
        errand::check_concurrency(self.concurrency)?;
        self.check_invocation()?;
        if !has_input {
            self.invocation(&Message::new("")).context("a source has no message to fill in")?;
        }
        Ok(())
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        allowed.commands.check(&self.command)?;
        self.directory.iter().try_for_each(|directory| allowed.directories.check(directory))
    }

    fn is_pinned(&self, has_input: bool) -> bool {
        !has_input || self.directory.is_some()
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let exec = self.clone();
        tokio::task::spawn_blocking(move || exec.check_files()).await??;
        let max_output = context.capped(self.max_output);
        if !context.has_input() {
            return Ok(Feed::spawn(move |feed| source::run(self, max_output, context, feed)));
        }
        let concurrency = self.concurrency;
        Ok(errand::part(Filter { exec: self, max_output }, concurrency))
    }
}

impl Exec {
    /// So that a wrong path shows at the start, and not with the first message.
    fn check_files(&self) -> Result<()> {
        check_program(&self.command).with_context(|| self.cannot_run())?;
        ensure!(self.command.is_file(), "{}: it is not a file", self.cannot_run());
        let missing = self.directory.as_ref().filter(|directory| !directory.is_dir());
        missing.map_or(Ok(()), |directory| Err(anyhow::anyhow!("there is no directory {}", directory.display())))
    }

    /// For a run, and then for reading the rest of its output.
    fn time_limits(&self) -> (Option<Span>, Duration) {
        (self.timeout.or(Some(USUAL_TIMEOUT)), GRACE)
    }

    fn cannot_run(&self) -> String {
        format!("cannot run {}", self.command.display())
    }
}
