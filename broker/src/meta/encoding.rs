//! The topology as bytes, for checkpoints and for nodes that catch up. Indexes are rebuilt, not stored.
//!
//! Equal states give equal bytes.

use std::sync::Arc;

use bytes::Bytes;
use leveret_storage::Malformed;
use serde::{Deserialize, Serialize};

use super::policies::Matcher;
use super::{BindingDef, ExchangeDef, Member, Name, Owner, Policy, QueueDef, Topology, User, Vhost};

/// The variant is the format's version.
#[derive(Serialize, Deserialize)]
enum Stored {
    V1 {
        cluster_name: Name,
        members: Vec<Member>,
        last_member: u32,
        users: Vec<Arc<User>>,
        vhosts: Vec<StoredVhost>,
        queues: Vec<Arc<QueueDef>>,
        last_queue: u64,
        dispossessed: Vec<Owner>,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredVhost {
    name: Name,
    policies: Vec<Arc<Policy>>,
    exchanges: Vec<Arc<ExchangeDef>>,
    bindings: Vec<Arc<BindingDef>>,
}

impl Topology {
    pub fn encode(&self) -> Bytes {
        leveret_storage::encode(&Stored::V1 {
            cluster_name: self.cluster_name.clone(),
            members: self.members().cloned().collect(),
            last_member: self.last_member,
            users: self.users.values().cloned().collect(),
            vhosts: self.vhosts().map(StoredVhost::of).collect(),
            queues: self.queues().cloned().collect(),
            last_queue: self.last_queue,
            dispossessed: self.dispossessed.iter().copied().collect(),
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let Stored::V1 { cluster_name, members, last_member, users, vhosts, queues, last_queue, dispossessed } =
            leveret_storage::decode(bytes)?;
        let mut topology = Self { cluster_name, last_member, last_queue, ..Self::default() };
        topology.members = members.into_iter().map(|member| (member.id, member)).collect();
        topology.users = users.into_iter().map(|user| (user.name.clone(), user)).collect();
        topology.dispossessed = dispossessed.into_iter().collect();
        for vhost in vhosts {
            topology.vhosts.insert(vhost.name.clone(), Arc::new(vhost.rebuild()?));
        }
        for mut queue in queues.into_iter().map(Arc::unwrap_or_clone) {
            topology.vhost(&queue.vhost).ok_or(Malformed)?;
            topology.link_to_vhost(&mut queue);
            topology.insert_queue(queue);
        }
        Ok(topology)
    }
}

impl StoredVhost {
    fn of(vhost: &Vhost) -> Self {
        Self {
            name: vhost.name.clone(),
            policies: vhost.policies().cloned().collect(),
            exchanges: vhost.exchanges().map(|exchange| exchange.def.clone()).collect(),
            bindings: vhost.bindings.iter().cloned().collect(),
        }
    }

    fn rebuild(self) -> Result<Vhost, Malformed> {
        let mut vhost = Vhost { name: self.name, ..Vhost::default() };
        for policy in self.policies {
            vhost.policies.insert(policy.name.clone(), Arc::new(Matcher::new(policy).map_err(|_| Malformed)?));
        }
        self.exchanges.into_iter().for_each(|exchange| vhost.add_exchange(exchange));
        self.bindings.into_iter().for_each(|binding| vhost.add_binding(binding));
        Ok(vhost)
    }
}
