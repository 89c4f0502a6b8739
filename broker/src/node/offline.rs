//! `leveret check` and `leveret salvage`, which work on the folder of a node that does not run. All of it blocks.

use leveret_cluster::link::ClusterId;
use leveret_storage::journal::Geometry;
use leveret_storage::{Disk, Folder};

use super::folder::DataFolder;
use super::identity::{Identity, Pending};
use super::{Settings, failure, rebuild};
use crate::Error;
use crate::meta::{Name, QueueDef};
use crate::salvage::{Audit, Salvage};

pub struct Findings {
    pub node: String,
    /// Why the journal cannot be used as it is.
    pub journal_damage: Option<String>,
    pub has_all_definitions: bool,
    pub has_other_members: bool,
    pub queues: Vec<QueueFindings>,
}

pub struct QueueFindings {
    /// Its vhost and name, unless its definition is lost.
    pub name: Option<(Name, Name)>,
    pub is_replicated: bool,
    pub audit: Audit,
}

/// Reads the journal and every stored message, and writes nothing.
pub fn check(settings: &Settings) -> Result<Findings, Error> {
    let (folder, me) = DataFolder::of_stopped(settings.data_dir.clone())?;
    examine(&folder, &me)
}

/// Makes the node a cluster of its own, with all that can be read. Returns what it has then.
pub fn salvage(settings: &Settings) -> Result<Findings, Error> {
    let (folder, me) = DataFolder::of_stopped(settings.data_dir.clone())?;
    let has_all_definitions = examine(&folder, &me)?.has_all_definitions;
    let pending = Pending { tag: me.salvage.map_or(me.boot + 1, |earlier| earlier.tag), is_alone: true };
    let me = Identity {
        cluster: ClusterId(rand::random()),
        boot: me.boot + 1,
        runs: Vec::new(),
        must_rejoin: false,
        join_token: rand::random(),
        salvage: Some(pending),
        ..me
    };
    folder.save(&me)?;
    let me = rebuild::salvage(&folder, settings, me)?;
    folder.save(&me)?;
    Ok(Findings { has_all_definitions, ..examine(&folder, &me)? })
}

fn examine(folder: &DataFolder, me: &Identity) -> Result<Findings, Error> {
    let path = folder.store(me.store);
    let steps = || {
        let disk = Folder::read_only(path.clone());
        let (salvage, journal_damage) = match Salvage::of_sound(&disk, Geometry::default()) {
            Ok(salvage) if salvage.topology.is_some() || me.members.is_empty() => (salvage, None),
            Ok(_) => (Salvage::of_damaged(&disk)?, Some("the journal has no metadata".into())),
            Err(damage @ leveret_storage::Error::Damaged { .. }) => {
                (Salvage::of_damaged(&disk)?, Some(damage.to_string()))
            }
            Err(other) => return Err(other),
        };
        Ok(Findings {
            node: me.name.clone(),
            has_all_definitions: salvage.has_all_definitions() || journal_damage.is_none(),
            journal_damage,
            has_other_members: !me.other_members().is_empty(),
            queues: audit(&salvage, &disk, |queue| {
                queue.durable && queue.placement.nodes().any(|node| node == me.node)
            })?,
        })
    };
    steps().map_err(|error| failure(format!("cannot read the store {}: {error}", path.display())))
}

pub(super) fn audit(
    salvage: &Salvage,
    disk: &dyn Disk,
    is_kept: impl Fn(&QueueDef) -> bool,
) -> Result<Vec<QueueFindings>, leveret_storage::Error> {
    let describe = |(id, audit)| {
        let queue = salvage.topology.as_ref().and_then(|topology| topology.queue_by_id(id));
        let is_replicated = queue.is_some_and(|queue| queue.placement.nodes().count() > 1);
        QueueFindings { name: queue.map(|queue| (queue.vhost.clone(), queue.name.clone())), is_replicated, audit }
    };
    Ok(salvage.audit(disk, is_kept)?.into_iter().map(describe).collect())
}
