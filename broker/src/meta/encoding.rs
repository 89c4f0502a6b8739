//! The topology as bytes, for checkpoints and for nodes that catch up. Indexes are rebuilt, not stored.
//!
//! Equal states give equal bytes.

use std::sync::Arc;

use bytes::Bytes;
use leveret_storage::Malformed;
use serde::{Deserialize, Serialize};

use super::{
    BindingDef, ExchangeDef, Member, Name, Owner, Parameter, Permission, Policy, QueueDef, Record, Tier,
    TopicPermission, Topology, User, Vhost, VhostDetails,
};
use crate::Error;

/// The variant is the format's version.
#[derive(Serialize, Deserialize)]
enum Stored {
    V1 {
        cluster_name: Name,
        members: Vec<Member>,
        last_member: u32,
        era: u32,
        users: Vec<Arc<User>>,
        vhosts: Vec<StoredVhost>,
        access_version: u64,
        queues: Vec<Arc<QueueDef>>,
        last_queue: u64,
        dispossessed: Vec<Owner>,
        parameters: Vec<Arc<Parameter>>,
        history: Vec<Arc<Record>>,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredVhost {
    name: Name,
    details: VhostDetails,
    permissions: Vec<(Name, Permission)>,
    topic_permissions: Vec<(Name, TopicPermission)>,
    policies: Vec<Arc<Policy>>,
    operator_policies: Vec<Arc<Policy>>,
    parameters: Vec<Arc<Parameter>>,
    exchanges: Vec<(u32, Arc<ExchangeDef>)>,
    last_exchange: u32,
    bindings: Vec<Arc<BindingDef>>,
}

impl Topology {
    pub fn encode(&self) -> Bytes {
        leveret_storage::encode(&Stored::V1 {
            cluster_name: self.cluster_name.clone(),
            members: self.members().cloned().collect(),
            last_member: self.last_member,
            era: self.era,
            users: self.users.values().cloned().collect(),
            vhosts: self.vhosts().map(StoredVhost::of).collect(),
            access_version: self.access_version,
            queues: self.queues().cloned().collect(),
            last_queue: self.last_queue,
            dispossessed: self.dispossessed.iter().copied().collect(),
            parameters: self.global_parameters().cloned().collect(),
            history: self.history(),
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let Stored::V1 {
            cluster_name,
            members,
            last_member,
            era,
            users,
            vhosts,
            access_version,
            queues,
            last_queue,
            dispossessed,
            parameters,
            history,
        } = leveret_storage::decode(bytes)?;
        let mut topology = Self { cluster_name, last_member, era, access_version, last_queue, ..Self::default() };
        history.into_iter().for_each(|record| topology.history.push(record));
        topology.parameters = parameters.into_iter().map(|it| (it.key(), it)).collect();
        topology.members = members.into_iter().map(|member| (member.id, member)).collect();
        topology.users = users.into_iter().map(|user| (user.name.clone(), user)).collect();
        topology.dispossessed = dispossessed.into_iter().collect();
        for vhost in vhosts {
            topology.vhosts.insert(vhost.name.clone(), Arc::new(vhost.rebuild().map_err(|_| Malformed)?));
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
            details: vhost.details.clone(),
            permissions: vhost.permissions().map(|(user, it)| (user.clone(), it.clone())).collect(),
            topic_permissions: vhost.topic_permissions().map(|(user, it)| (user.clone(), it.clone())).collect(),
            policies: vhost.policies(Tier::User).cloned().collect(),
            operator_policies: vhost.policies(Tier::Operator).cloned().collect(),
            parameters: vhost.parameters().cloned().collect(),
            exchanges: vhost.exchanges().map(|exchange| (exchange.serial, exchange.def.clone())).collect(),
            last_exchange: vhost.last_exchange,
            bindings: vhost.bindings.iter().cloned().collect(),
        }
    }

    fn rebuild(self) -> Result<Vhost, Error> {
        let mut vhost = Vhost { name: self.name, details: self.details, ..Vhost::default() };
        for (user, permission) in self.permissions {
            vhost.set_permission(user, permission)?;
        }
        for (user, permission) in self.topic_permissions {
            vhost.set_topic_permission(user, permission)?;
        }
        for (tier, policies) in [(Tier::User, self.policies), (Tier::Operator, self.operator_policies)] {
            policies.into_iter().try_for_each(|policy| vhost.add_policy(tier, policy).map(drop))?;
        }
        vhost.parameters = self.parameters.into_iter().map(|it| (it.key(), it)).collect();
        vhost.last_exchange = self.last_exchange;
        self.exchanges.into_iter().for_each(|(serial, exchange)| vhost.insert_exchange(serial, exchange));
        self.bindings.into_iter().for_each(|binding| vhost.add_binding(binding));
        Ok(vhost)
    }
}
