//! What a node does whose journal is damaged or gone.
//!
//! It may have forgotten a vote or an entry, so a member never goes on under its id. It asks the cluster for a new one, and
//! brings along what it can read. A single node goes on from that alone, unless definitions are missing.

use std::sync::Arc;

use leveret_cluster::link::Peer;
use leveret_storage::Folder;
use leveret_storage::journal::{Geometry, aside_prefix};
use tokio::time::sleep;
use tracing::{error, warn};

use super::folder::DataFolder;
use super::identity::{Identity, Pending};
use super::retries::Retries;
use super::{Node, Phase, Settings, blocking, failure, join, members};
use crate::Error;
use crate::meta::{self, Topology, Touched};
use crate::salvage::{NewJournal, Salvage};

/// Runs until the app has been started, or until it is aborted under the lifecycle's lock.
pub(super) async fn rebuild(node: Node, damage: String) {
    error!("{damage}");
    let found = find_way_on(&node, &damage).await;
    let mut lifecycle = node.0.lifecycle.lock().await;
    lifecycle.formation = None;
    match found {
        Ok(Some(identity)) => match node.save(identity).await {
            // The phase tells whoever waits for the start.
            Ok(()) => drop(node.serve_salvaged(&mut lifecycle).await),
            Err(error) => node.set_phase(Phase::Failed(error)),
        },
        Ok(None) => {
            error!("{}", node.dismissal());
            node.set_phase(Phase::Dismissed);
        }
        Err(error) => node.set_phase(Phase::Failed(error)),
    }
}

/// The identity under which to salvage the store. `None` if the cluster has removed this node.
async fn find_way_on(node: &Node, damage: &str) -> Result<Option<Identity>, Error> {
    let (me, others) = (node.identity(), find_members(node, damage).await?);
    if others.is_empty() {
        return Ok(Some(Identity {
            must_rejoin: false,
            salvage: Some(Pending { tag: me.boot, is_alone: true }),
            ..me
        }));
    }
    node.amend(move |now| {
        (now.store == me.store && now.node == me.node).then_some(Identity { must_rejoin: true, ..now })
    })
    .await?;
    Ok(rejoin(node, &others).await)
}

async fn find_members(node: &Node, damage: &str) -> Result<Vec<Peer>, Error> {
    let me = node.identity();
    if !me.other_members().is_empty() {
        return Ok(me.other_members());
    }
    let (store, damage) = (node.0.folder.store(me.store), damage.to_owned());
    blocking(move || {
        let salvage = Salvage::of_damaged(&Folder::read_only(store)).map_err(failure)?;
        // The identity may not have heard of a member that had just joined.
        let members = salvage.topology.as_ref().map_or(Vec::new(), |topology| members::peers(topology, &[]));
        let others: Vec<_> = members.into_iter().filter(|peer| peer.id != me.node).collect();
        (!others.is_empty() || salvage.has_all_definitions()).then_some(others).ok_or_else(|| {
            failure(format!(
                "{damage}. Definitions were lost there, so nothing has been changed. Restore a backup to a new node, \
                 or run `leveret salvage` to go on with what can be read"
            ))
        })
    })
    .await
}

async fn rejoin(node: &Node, others: &[Peer]) -> Option<Identity> {
    warn!("this node serves again once its cluster has taken it back");
    let mut retries = Retries::new("waiting to be taken back");
    loop {
        // One that has a new address is found when it calls.
        let caller = node.0.status.borrow().summons.clone().map(|summons| summons.caller);
        for seed in others.iter().chain(&caller).flat_map(Peer::ways) {
            match join::rejoin(node, &seed, false).await {
                Ok(verdict) => return verdict,
                Err(error) => retries.report(error.text),
            }
        }
        sleep(retries.pause()).await;
    }
}

pub(super) async fn finish_salvage(node: &Node) -> Result<(), Error> {
    let (identity, salvager) = (node.identity(), node.clone());
    if identity.salvage.is_some() {
        node.save(blocking(move || salvage(&salvager.0.folder, &salvager.0.settings, identity)).await?).await?;
    }
    Ok(())
}

/// Does the identity's pending salvage, and returns the identity to go on with. It blocks.
pub(super) fn salvage(folder: &DataFolder, settings: &Settings, mut me: Identity) -> Result<Identity, Error> {
    let Some(Pending { tag, is_alone }) = me.salvage.take() else { return Ok(me) };
    let path = folder.store(me.store);
    let mut steps = || {
        let disk = Arc::new(Folder::open(path.clone())?);
        let salvage = Salvage::set_aside(&*disk, tag)?;
        match is_alone {
            true => store_alone(salvage, disk, settings, &mut me),
            false => salvage.store_for_member(new_journal(disk)),
        }
    };
    steps().map_err(|error| failure(format!("cannot salvage the store {}: {error}", path.display())))?;
    let definitions =
        if is_alone { "; if the last changes of users, rights or bindings were among them, repeat those" } else { "" };
    warn!(
        "queues that have no other copy lack what the unreadable records held, and may deliver messages \
         again{definitions}; the old journal is kept as {}*",
        path.join(aside_prefix(tag)).display()
    );
    Ok(me)
}

/// Makes `me` the one member of what the salvage holds.
pub(super) fn store_alone(
    mut salvage: Salvage,
    disk: Arc<Folder>,
    settings: &Settings,
    me: &mut Identity,
) -> Result<(), leveret_storage::Error> {
    let (name, address) = (me.name.clone(), settings.advertised_address(None));
    salvage.topology.get_or_insert_with(|| {
        let mut topology = Topology::default();
        for change in meta::first_changes(&name, &address, settings.furnishing.defaults()) {
            topology.apply(change, &mut Touched::default()).ok();
        }
        topology
    });
    me.node = salvage.store_alone(name.clone(), address.clone(), new_journal(disk))?;
    (me.seeds, me.joined_from, me.members) = (Vec::new(), None, vec![Peer { id: me.node, name, address }]);
    Ok(())
}

fn new_journal(disk: Arc<Folder>) -> NewJournal {
    NewJournal { disk, geometry: Geometry::default(), salt: rand::random() }
}
