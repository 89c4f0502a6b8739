//! Which node runs each job. Every node works out the same answer from the members that are up.

use std::sync::Arc;

use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Member, Parameter, Topology};
use sha2::{Digest, Sha256};

use super::board::Key;
use super::plan::Plan;
use crate::flow::Flow;
use crate::{endpoint, shovel};

pub enum Order {
    Shovel(Arc<Parameter>),
    /// With its endpoint.
    Component(Arc<Plan>, Option<Arc<Parameter>>),
}

impl Order {
    pub fn is_as(&self, other: &Self) -> bool {
        match (self, other) {
            // By identity, since a shovel that has deleted itself may have been defined again just as it was.
            (Self::Shovel(one), Self::Shovel(other)) => Arc::ptr_eq(one, other),
            (Self::Component(one, endpoint), Self::Component(other, other_endpoint)) => {
                let [endpoint, other_endpoint] = [endpoint, other_endpoint].map(|it| it.as_ref().map(|it| &it.value));
                (Arc::ptr_eq(one, other) || one == other) && endpoint == other_endpoint
            }
            _ => false,
        }
    }
}

/// A job that no node can run now is left out.
pub fn place(up: &[&Member], topology: &Topology, flows: &[Arc<Flow>]) -> Vec<(Key, Order, NodeId)> {
    let shovels = shovel::defined(topology).filter_map(|((vhost, name), parameter)| {
        let node = choose(up, &vhost, &name)?;
        Some((Key { vhost, name, component: None }, Order::Shovel(parameter), node))
    });
    let mut jobs = Vec::from_iter(shovels);
    for flow in flows {
        // Beside its pinned components, a flow's messages cross the fewest links.
        let mut pins = flow.document.components.keys().filter_map(|name| flow.pin(name, topology).ok()?);
        let is_fit = |node: &NodeId| up.iter().any(|member| member.id == *node && !member.is_leaving);
        let home = pins.find(is_fit).or_else(|| choose(up, &flow.vhost, &flow.name));
        jobs.extend(flow.plans().iter().filter_map(|plan| {
            let key = Key { vhost: flow.vhost.clone(), name: flow.name.clone(), component: Some(plan.name.clone()) };
            let endpoint = plan.step.endpoint().and_then(|name| endpoint::parameter(topology, &flow.vhost, name));
            Some((
                key,
                Order::Component(plan.clone(), endpoint.cloned()),
                flow.pin(&plan.name, topology).ok()?.or(home)?,
            ))
        }));
    }
    jobs
}

/// Rendezvous hashing: when a node comes or goes, only its own jobs move. One that is being reset runs none.
pub fn choose(up: &[&Member], vhost: &str, name: &str) -> Option<NodeId> {
    let job = Sha256::new().chain_update(vhost).chain_update([0]).chain_update(name);
    let nodes = up.iter().filter(|member| !member.is_leaving).map(|member| member.id);
    nodes.max_by_key(|node| job.clone().chain_update(node.0.to_le_bytes()).finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_is_leaving_is_given_no_job() {
        let member = |id, is_leaving| {
            let (name, address, boot, join_token) = Default::default();
            Member {
                id: NodeId(id),
                name,
                address,
                boot,
                run: 0,
                join_token,
                is_leaving,
                is_absent: false,
                predecessors: Vec::new(),
            }
        };
        for (is_leaving, expected) in [(false, true), (true, false)] {
            let up = [&member(1, false), &member(2, is_leaving)];
            assert_eq!((0..20).any(|name| choose(&up, "/", &name.to_string()) == Some(NodeId(2))), expected);
        }
    }
}
