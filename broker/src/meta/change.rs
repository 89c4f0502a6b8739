//! The commands of the metadata machine, and what comes of one.
//!
//! After a fault a change may be applied twice, and each is harmless when repeated.

use std::sync::Arc;

use leveret_protocol::FieldTable;
use serde::{Deserialize, Serialize};

use super::{
    Binding, ExchangeDef, Limit, Limited, LoginId, Name, NewQueue, Owner, Parameter, Permission, Policy, QueueDef,
    Signature, TopicPermission, UserUpdate, VhostUpdate,
};
use crate::Error;
use crate::ids::{NodeId, Origin, QueueId, ReplicaId};

/// Stored in the journal by position: add variants at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    SetClusterName {
        name: String,
    },
    /// The same name and token give the same id again. The same name with another token is refused.
    AddMember {
        name: String,
        address: String,
        join_token: u64,
    },
    /// Drops what did not outlive the node's earlier boots, and places queues anew.
    NodeStarted {
        origin: Origin,
        /// A random number for this boot, and those of the few before it. Nothing changes if the node is rolled back.
        runs: Vec<u32>,
        name: String,
        address: String,
    },
    PutVhost(VhostUpdate),
    PutUser(UserUpdate),
    DeclareExchange {
        vhost: Name,
        exchange: ExchangeDef,
    },
    DeleteExchange {
        vhost: Name,
        name: Name,
        if_unused: bool,
    },
    DeclareQueue(NewQueue),
    /// With its bindings, and the auto-delete exchanges that are left without any.
    DeleteQueue {
        id: QueueId,
    },
    /// Deletes the exclusive queues of a closed connection.
    ReleaseOwner {
        owner: Owner,
    },
    /// Takes a replica out of `leaving`, if `version` is still the placement's.
    RetireReplica {
        queue: QueueId,
        replica: ReplicaId,
        version: u32,
    },
    /// An exclusive queue can be bound and unbound only if `asker` owns it.
    Bind {
        vhost: Name,
        binding: Binding,
        asker: Option<Owner>,
    },
    Unbind {
        vhost: Name,
        binding: Binding,
        asker: Option<Owner>,
    },
    SetPolicy {
        vhost: Name,
        policy: Policy,
    },
    ClearPolicy {
        vhost: Name,
        name: Name,
    },
    /// Deletes the exclusive queues of a node that is taken for dead, and notes who owned them in case it is not.
    NodeLost {
        origin: Origin,
    },
    /// With all that is in it.
    DeleteVhost {
        name: Name,
    },
    /// With the user's permissions.
    DeleteUser {
        name: Name,
    },
    EndLogin {
        user: Name,
        login: LoginId,
    },
    SetPermission {
        vhost: Name,
        user: Name,
        permission: Permission,
    },
    ClearPermission {
        vhost: Name,
        user: Name,
    },
    SetTopicPermission {
        vhost: Name,
        user: Name,
        permission: TopicPermission,
    },
    /// For one exchange, or for all.
    ClearTopicPermissions {
        vhost: Name,
        user: Name,
        exchange: Option<Name>,
    },
    /// `None` clears it.
    SetLimit {
        of: Limited,
        limit: Limit,
        value: Option<i64>,
    },
    SetOperatorPolicy {
        vhost: Name,
        policy: Policy,
    },
    ClearOperatorPolicy {
        vhost: Name,
        name: Name,
    },
    /// All in order, or none if one is refused.
    Together(#[serde(deserialize_with = "leveret_protocol::nested::list")] Vec<Change>),
    /// Without a vhost it is a global one.
    SetParameter {
        vhost: Option<Name>,
        parameter: Arc<Parameter>,
    },
    ClearParameter {
        vhost: Option<Name>,
        component: Name,
        name: Name,
    },
    /// Entered in the history, if it changes anything.
    Signed {
        signature: Signature,
        #[serde(deserialize_with = "leveret_protocol::nested::one")]
        change: Box<Change>,
    },
    /// Only for the history: a deletion goes through the queue's own log, which does not know who asked.
    QueueWasDeleted {
        vhost: Name,
        name: Name,
        /// Not known if its node was down.
        messages: Option<u64>,
    },
    /// Moves all the node's queues to others, the local ones too, until it starts again.
    Evacuate {
        node: NodeId,
    },
    SetAbsent {
        node: NodeId,
        is_absent: bool,
    },
    /// Puts a replica of each of these quorum queues on the node, or takes it off. They keep their new sizes.
    SetReplicas {
        queues: Vec<QueueId>,
        node: NodeId,
        is_wanted: bool,
    },
    /// For good. A node that is `lost` takes with it these queues, and those that are placed nowhere else. Any other
    /// must have been evacuated, or nothing changes.
    RemoveMember {
        node: NodeId,
        lost: Option<Vec<QueueId>>,
    },
    /// The node has lost its data, and with it what it had promised, so it goes on under a new id. Unless it `is_forced`,
    /// that waits while one of its queues is short of another replica.
    ReplaceMember {
        node: NodeId,
        address: String,
        join_token: u64,
        is_forced: bool,
    },
    /// For a group that can never have a majority again, if `version` is still the placement's.
    RefoundQueue {
        queue: QueueId,
        version: u32,
        heir: NodeId,
    },
    /// For a queue of a flow, to which no policy applies.
    SetQueueArguments {
        id: QueueId,
        arguments: FieldTable,
    },
}

pub type Outcome = Result<Applied, Error>;

#[derive(Clone, Debug, PartialEq)]
pub enum Applied {
    Unchanged,
    Changed,
    /// A vhost, user, permission, policy or parameter was put under a name that had none.
    Created,
    Member(NodeId),
    Queue(Arc<QueueDef>),
}

impl Applied {
    pub(super) fn replacing<T>(previous: Option<T>) -> Self {
        if previous.is_some() { Self::Changed } else { Self::Created }
    }
}

/// What a node must look at again after applying changes.
#[derive(Debug, Default)]
pub struct Touched {
    /// Made, deleted, placed anew or under another policy.
    pub queues: Vec<QueueId>,
    pub members: bool,
}

/// A refusal, an answer that needs no change, or `None` when the state must change.
pub(super) type Verdict = Result<Option<Applied>, Error>;

pub(super) fn unchanged_if(condition: bool) -> Verdict {
    Ok(condition.then_some(Applied::Unchanged))
}
