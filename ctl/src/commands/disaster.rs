//! Taking a backup, bringing it back, and going on after the majority is lost.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use http_body_util::BodyExt;
use hyper::Method;
use hyper::body::Incoming;
use indicatif::{HumanBytes, ProgressBar};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::Context;
use super::cluster::queue_names;
use crate::client::{Call, Refusal};
use crate::failure::{Exit, Failure};
use crate::output::as_list;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Copy the definitions, and the messages that this node stores, while it runs
    Backup {
        /// Where to write the archive, or - for standard output
        file: PathBuf,
    },
    /// Put a backup in the place of all that this node has. It must not be in a cluster with others
    Restore {
        /// The archive, or - for standard input
        file: PathBuf,
        /// Restore even if this node holds messages, and discard them
        #[arg(long)]
        force: bool,
        /// Restore even if some messages in the archive are damaged, without those
        #[arg(long)]
        partial: bool,
    },
    /// Go on with the members that run, when the majority is gone for good. It first says what may be lost
    RecoverCluster {
        /// Do it, and not only say so
        #[arg(long)]
        yes: bool,
    },
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        context.client.be_patient();
        match self {
            Self::Backup { file } => backup(context, &file).await,
            Self::Restore { file, force, partial } => restore(context, &file, force, partial).await,
            Self::RecoverCluster { yes } => recover(context, yes).await,
        }
    }
}

async fn backup(Context { client, output, .. }: Context<'_>, file: &Path) -> Result<(), Failure> {
    if file == "-" && io::stdout().is_terminal() {
        return Err(Failure::new(Exit::Usage, "the archive is not text; give a file, or pipe it"));
    }
    let (head, body) = client.stream(Call::new(Method::GET, &["control", "backup"])).await?.into_parts();
    let elsewhere = head.headers.get("x-queues-elsewhere").and_then(|count| count.to_str().ok());
    if let Some(count) = elsewhere.filter(|count| *count != "0") {
        output.warn(&format!("the backup lacks the messages of queues that are stored on other nodes only ({count})"));
    }
    let progress = output.progress("Bytes copied", None);
    if file == "-" {
        return download(body, &mut io::stdout(), &progress).await.map_err(|error| bad(file, error));
    }
    save(body, file, &progress).await.map_err(|error| bad(file, error))?;
    let size = HumanBytes(progress.position());
    progress.finish_and_clear();
    Ok(output.banner(&format!(r#"Wrote a backup of {} to "{}" ({size})"#, client.node, file.display()))?)
}

/// An earlier backup stays until this one is whole. Only this user can read it.
async fn save(body: Incoming, file: &Path, progress: &ProgressBar) -> io::Result<()> {
    if file.exists() && !file.is_file() {
        return Err(io::Error::other("it is not a regular file; name one, or give - for standard output"));
    }
    let file = std::path::absolute(file)?;
    let folder = file.parent().unwrap_or(&file);
    let mut draft = NamedTempFile::new_in(folder)?;
    download(body, &mut draft, progress).await?;
    draft.as_file().sync_all()?;
    draft.persist(&file)?;
    File::open(folder)?.sync_all()
}

async fn download(mut body: Incoming, out: &mut impl Write, progress: &ProgressBar) -> io::Result<()> {
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|error| io::Error::other(format!("the node broke off ({error}); its log says why")))?;
        let bytes = frame.into_data().unwrap_or_default();
        out.write_all(&bytes)?;
        progress.inc(bytes.len() as u64);
    }
    out.flush()
}

async fn restore(
    Context { mut client, output, .. }: Context<'_>,
    file: &Path,
    force: bool,
    partial: bool,
) -> Result<(), Failure> {
    let call = |method| Call::new(method, &["control", "restore"]).query("force", force).query("partial", partial);
    let upload = match file == "-" {
        true => call(Method::POST).upload(tokio::io::stdin()),
        false if file.is_dir() => return Err(bad(file, io::ErrorKind::IsADirectory.into())),
        false => call(Method::POST).upload(tokio::fs::File::open(file).await.map_err(|error| bad(file, error))?),
    };
    client.call(call(Method::GET)).await?;
    output.banner(&format!(r#"Restoring "{}" to node {} ..."#, file.display(), client.node))?;
    let spinner = output.spinner("Restoring");
    let queues: Vec<Value> = client.fetch(upload).await.map_err(|refusal| match refusal {
        Refusal::Rejected(reason) => Failure::new(Exit::BadData, reason),
        other => other.into(),
    })?;
    drop(spinner);
    let total = |field: &str| queues.iter().filter_map(|queue| queue[field].as_u64()).sum::<u64>();
    let summary = format!("Restored the definitions, and {} messages in {} queues", total("messages"), queues.len());
    let damaged = queue_names(&queues.iter().filter(|queue| queue["unreadable"] != 0).cloned().collect());
    if !damaged.is_empty() {
        output.warn(&format!("{} messages of {} are lost", total("unreadable"), damaged.join(", ")));
    }
    Ok(output.either(&queues.into(), [summary])?)
}

fn bad(file: &Path, error: io::Error) -> Failure {
    Failure::new(Exit::BadData, format!("{}: {error}", file.display()))
}

async fn recover(Context { mut client, output, .. }: Context<'_>, is_meant: bool) -> Result<(), Failure> {
    let plan: Value = client.get(&["control", "recovery"]).await?;
    output.either(&plan, describe(&plan))?;
    if !is_meant {
        let text = "nothing was changed. If those nodes will never run again with their data, repeat this with --yes";
        return Err(Failure::new(Exit::Usage, text));
    }
    let _spinner = output.spinner("Recovering");
    client.send(Method::POST, &["control", "recovery"], Some(json!({ "lost_nodes": plan["lost_nodes"] }))).await?;
    Ok(())
}

fn describe(plan: &Value) -> Vec<String> {
    let mut lines = vec![
        format!("The cluster goes on with: {}", as_list(&plan["surviving_nodes"])),
        format!("Removed for good: {}", as_list(&plan["lost_nodes"])),
    ];
    if plan["may_lack_definitions"] == true {
        lines.push("The last changes of definitions may be lost, and with them the queues that they declared.".into());
    }
    for (field, fate) in [
        ("emptied_queues", "These queues lose all their messages:"),
        ("endangered_queues", "These queues may lose their last confirmed messages, and deliver others again:"),
    ] {
        let names = queue_names(&plan[field]);
        lines.extend((!names.is_empty()).then(|| fate.to_owned()));
        lines.extend(names.into_iter().map(|name| format!("  {name}")));
    }
    if lines.len() == 2 {
        lines.push("No definition and no confirmed message is lost.".into());
    }
    lines
}
