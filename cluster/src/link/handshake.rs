//! How a connection becomes the link between two nodes.
//!
//! Either node may dial, so there can be two connections at once. The node with the lower id chooses, by sending
//! the first ping; the other takes whichever connection that ping arrives on.

use std::{fmt, io};

use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use super::Peer;
use super::framing::PING;
use super::note::{in_handshake_time, plain_eof, read_note, write_note};
use super::tls::Stream;
use crate::NodeId;

/// Drawn when a cluster is founded, so that clusters with the same cookie never mix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Who is at one end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub cluster: ClusterId,
    pub node: NodeId,
    pub boot: u32,
}

#[derive(Serialize, Deserialize)]
struct Proposal {
    from: Hello,
    caller: Peer,
    to: Peer,
}

/// A call from a cluster that has a member of this name, and takes this node for it.
#[derive(Clone, Debug)]
pub struct Summons {
    pub cluster: ClusterId,
    pub caller: Peer,
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it is stopped")]
    Stopped,
    #[error("it belongs to another cluster")]
    OtherCluster,
    #[error("another member has that address now")]
    OtherMember,
}

/// A connection whose ends know each other.
pub(super) struct Candidate {
    pub peer: Hello,
    pub name: String,
    pub stream: Stream,
}

impl Hello {
    fn chooses_for(self, peer: Self) -> bool {
        self.node < peer.node
    }

    /// Whether a new connection from `new` ends the link with `current`.
    pub(super) fn prefers(self, new: Self, current: Self) -> bool {
        // From the same boot it lost a simultaneous dial. If instead the link is dead, that shows within a second.
        !self.chooses_for(new) || new.boot > current.boot
    }
}

/// The dialler's side. `name` is the other node's, from its greeting.
pub(super) async fn propose(
    (me, caller): (Hello, Peer),
    to: Peer,
    name: String,
    mut stream: Stream,
) -> io::Result<Candidate> {
    in_handshake_time(async {
        write_note(&mut stream, &Proposal { from: me, caller, to }).await?;
        let peer = read_note::<Result<Hello, Refusal>>(&mut stream).await?.map_err(io::Error::other)?;
        await_choice(me, Candidate { peer, name, stream }).await
    })
    .await
}

/// The listener's side. `me` is `None` on a node that is stopped. `refused` hears of a call that is not taken.
pub(super) async fn consider(
    me: Option<Hello>,
    mut stream: Stream,
    refused: impl FnOnce(Summons),
) -> io::Result<Candidate> {
    in_handshake_time(async {
        let Proposal { from, caller, to } = read_note(&mut stream).await?;
        let answer = match me {
            None => Err(Refusal::Stopped),
            Some(me) if me.cluster != from.cluster => Err(Refusal::OtherCluster),
            Some(me) if me.node != to.id || me.node == from.node => Err(Refusal::OtherMember),
            Some(me) => Ok(me),
        };
        if answer.is_err() {
            refused(Summons { cluster: from.cluster, caller: caller.clone(), name: to.name });
        }
        write_note(&mut stream, &answer).await?;
        await_choice(answer.map_err(io::Error::other)?, Candidate { peer: from, name: caller.name, stream }).await
    })
    .await
}

async fn await_choice(me: Hello, mut candidate: Candidate) -> io::Result<Candidate> {
    if me.chooses_for(candidate.peer) {
        return Ok(candidate);
    }
    let mut first = [0; PING.len()];
    candidate.stream.read_exact(&mut first).await.map_err(plain_eof)?;
    if first == PING { Ok(candidate) } else { Err(io::Error::other("the link did not open with a ping")) }
}
