//! One step of a move, a copy or a replay: from some messages in hand to their confirms.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use leveret_protocol::{FieldValue, Properties, put_short_string};

use super::{Handling, Inlet, Load, Published, Role, Session, Target, Transfer};
use crate::Error;
use crate::engine::api::{Delivery, Place, Settlement};
use crate::id_set::IdList;
use crate::message::{self, Head, Message};
use crate::meta::QueueDef;

struct Addressed<'a> {
    id: u64,
    message: Message<'a>,
    target: Arc<QueueDef>,
    /// In place of its own.
    route: Option<Vec<u8>>,
}

impl Session {
    /// Returns how many have arrived, also when others have not.
    pub(super) async fn carry(
        &self,
        inlet: &mut Inlet,
        runs: &[(Place, Delivery)],
        transfer: &Transfer,
    ) -> (u64, Result<(), Error>) {
        let all = runs.iter().flat_map(|(_, Delivery { run, .. })| run.ids().zip(message::messages(&run.bytes)));
        let all: Vec<_> = all.filter_map(|(id, message)| self.address(id, message, transfer)).collect();
        let stored = async {
            self.check_user_ids(&all)?;
            self.store(load(&inlet.queue, &all[..self.count_fitting(&all).await?])).await
        };
        let outcomes = match stored.await {
            Ok(outcomes) => outcomes,
            Err(error) => return (0, Err(error)),
        };
        let (mut arrived, mut result) = (IdList::default(), Ok(()));
        for (place, Addressed { id, target, .. }) in all.iter().enumerate() {
            let refusal = |state| Err(Error::precondition_failed(format!("{} {state}", target.resource())));
            match outcomes.get(place) {
                Some(Published::Stored) => arrived.push(*id..id + 1),
                _ if result.is_err() => {}
                Some(Published::Unroutable) => result = refusal("was deleted"),
                Some(Published::Refused) => result = refusal("is full or cannot be reached"),
                None => result = refusal("is full"),
            }
        }
        let count = arrived.count();
        if !matches!(transfer, Transfer::Copy(_)) {
            inlet.settle(Settlement::Ack, arrived);
            inlet.settle_all(Settlement::Unseen);
        }
        (count, result)
    }

    fn address<'a>(&self, id: u64, message: Message<'a>, transfer: &Transfer) -> Option<Addressed<'a>> {
        let (target, route) = match transfer {
            Transfer::Copy(Target(target)) | Transfer::Move(Target(target)) => (target.clone(), None),
            Transfer::Replay => {
                let (queue, route) = last_home(&Properties::decode(message.head.properties).ok()?)?;
                (self.queue_to_fill(&queue).ok()?, Some(route))
            }
        };
        Some(Addressed { id, message, target, route })
    }

    /// Otherwise anybody could repeat a message in another user's name.
    fn check_user_ids(&self, all: &[Addressed]) -> Result<(), Error> {
        let mut named = all.iter().filter_map(|it| Properties::decode(it.message.head.properties).ok()?.user_id);
        if self.login().has_role(Role::Administrator) {
            Ok(())
        } else {
            named.try_for_each(|id| self.check_user_id(id))
        }
    }

    /// From the first. A queue that drops from its head would confirm the rest too, and lose as many.
    async fn count_fitting(&self, all: &[Addressed<'_>]) -> Result<usize, Error> {
        let mut rooms = BTreeMap::new();
        for (place, Addressed { message, target, .. }) in all.iter().enumerate() {
            let room = match rooms.entry(target.id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(self.room_of(target).await?),
            };
            if !room.take(message.body.len()) {
                return Ok(place);
            }
        }
        Ok(all.len())
    }
}

fn load(source: &QueueDef, all: &[Addressed]) -> Load {
    let mut load = Load::new(all.len(), true);
    for (place, Addressed { message: Message { head, body }, target, route, .. }) in all.iter().enumerate() {
        let properties = Properties::decode(head.properties).unwrap_or_default();
        // Its delay has been served, and it may die again where it has died before.
        let head = Head { route: route.as_deref().unwrap_or(head.route), envelope: &[], ..*head };
        // A replicated queue has kept every message as persistent.
        let persistent = properties.is_persistent() || source.placement.replicas.is_some();
        let handling = Handling { persistent, has_deadline: properties.expiration.is_some(), ..Handling::default() };
        load.add(place, &[target.id], Message { head, body }, handling);
    }
    load
}

/// The queue in which a dead letter last died, and the exchange and key with which it had come there.
fn last_home(properties: &Properties) -> Option<(String, Vec<u8>)> {
    fn first(list: &FieldValue) -> Option<&FieldValue> {
        if let FieldValue::Array(values) = list { values.first() } else { None }
    }
    let headers = properties.headers?.decode().ok()?;
    let death = first(headers.get("x-death")?)?.as_table()?;
    let mut route = Vec::new();
    for text in [death.get("exchange")?, first(death.get("routing-keys")?)?] {
        let FieldValue::String(bytes) = text else { return None };
        put_short_string(Some(bytes).filter(|bytes| bytes.len() <= u8::MAX.into())?, &mut route);
    }
    Some((death.get("queue")?.as_str()?.to_owned(), route))
}
