//! The definitions that the configuration gives: those of a new cluster, and those that are loaded at every start.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};
use tracing::{error, info, warn};

use super::{Node, blocking, failure};
use crate::meta::{Defaults, QueueKind};
use crate::ops::{Definition, Login};
use crate::{Broker, Error};

/// In the data folder. Losing it only causes one more import.
const DIGEST_FILE: &str = "definitions-loaded";

#[derive(Clone)]
pub struct Furnishing {
    pub cluster_name: Option<String>,
    pub contents: Contents,
}

#[derive(Clone)]
pub enum Contents {
    /// For a new cluster only.
    Defaults(Defaults),
    /// A JSON file, or a folder of them.
    Files { path: PathBuf, skip_if_unchanged: bool },
}

impl Furnishing {
    pub(super) fn defaults(&self) -> Option<Defaults> {
        if let Contents::Defaults(defaults) = &self.contents { Some(defaults.clone()) } else { None }
    }
}

/// Loads the definitions and names the cluster. False if that has to wait for a majority.
pub(super) async fn furnish(node: &Node, broker: &Broker) -> Result<bool, Error> {
    let Furnishing { cluster_name, contents } = &node.0.settings.furnishing;
    let steps = async {
        if let Contents::Files { path, skip_if_unchanged } = contents {
            load(node, broker, path, *skip_if_unchanged).await?;
        }
        if let Some(name) = cluster_name.as_ref().filter(|name| *name != broker.topology().cluster_name()) {
            broker.define(&Login::cookie_holder(), Definition::ClusterName(name.clone())).await?;
        }
        Ok(())
    };
    match steps.await {
        Ok(()) => warn_of_classic_vhosts(broker),
        Err(_) if !broker.conditions().borrow().has_majority => return Ok(false),
        Err(error) => return Err(error),
    }
    Ok(true)
}

/// For a node that serves already, which a bad file therefore does not stop.
pub(super) async fn furnish_when_possible(node: &Node, broker: &Broker) {
    while broker.conditions().wait_for(|conditions| conditions.has_majority).await.is_ok() {
        match furnish(node, broker).await {
            Ok(false) => {}
            Ok(true) => return,
            Err(error) => return error!("{}", error.text),
        }
    }
}

async fn load(node: &Node, broker: &Broker, path: &Path, skip_if_unchanged: bool) -> Result<(), Error> {
    let (wanted, cluster, digest_file) = (path.to_owned(), node.cluster_id(), node.data_dir().join(DIGEST_FILE));
    let digest_path = digest_file.clone();
    let (documents, digest, is_known) = blocking(move || {
        let documents = read(&wanted).map_err(|error| cannot_load(&wanted, error))?;
        let mut hasher = Sha256::new_with_prefix(cluster.0.to_le_bytes());
        documents.iter().for_each(|(_, document)| hasher.update(document));
        let digest = hasher.finalize().to_vec();
        let is_known = fs::read(digest_path).is_ok_and(|known| known == digest);
        Ok((documents, digest, is_known))
    })
    .await?;
    if skip_if_unchanged && is_known {
        info!("the definitions in {} have not changed since they were loaded", path.display());
        return Ok(());
    }
    for (file, document) in documents {
        node.process().import(broker.clone(), document).await.map_err(|error| cannot_load(&file, error))?;
        info!("loaded the definitions in {}", file.display());
    }
    if let Err(error) = blocking(move || fs::write(digest_file, digest).map_err(failure)).await {
        warn!("cannot note that the definitions were loaded: {}", error.text);
    }
    Ok(())
}

/// The file, or a folder's `*.json` in order of name.
fn read(path: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.sort();
    }
    if files.is_empty() {
        return Err(io::Error::other("the folder has no .json file"));
    }
    files.into_iter().map(|file| fs::read(&file).map(|document| (file, document))).collect()
}

fn cannot_load(path: &Path, cause: impl ToString) -> Error {
    failure(format!("cannot load the definitions in {}: {}", path.display(), cause.to_string()))
}

/// Someone who asks for quorum queues by default must not believe that older vhosts have them too.
fn warn_of_classic_vhosts(broker: &Broker) {
    let (wanted, topology) = (broker.house_rules().default_queue_type, broker.topology());
    let others = topology.vhosts().filter(|vhost| vhost.details.default_queue_type != wanted);
    let names: Vec<_> = others.map(|vhost| &*vhost.name).collect();
    if wanted != QueueKind::Classic && !names.is_empty() {
        warn!("default_queue_type is for new vhosts; these keep a default of their own: {}", names.join(", "));
    }
}
