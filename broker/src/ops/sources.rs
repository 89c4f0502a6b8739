//! Where each of a queue's settings comes from, and which of several values counts.

use leveret_protocol::FieldValue;

use super::settings::has_effect;
use crate::meta::{Mirroring, QueueDef, QueueKind, Tier};
use crate::queue::Rules;
use crate::stream::is_only_for_streams;

/// One value that an argument or a policy gives.
pub struct GivenSetting<'q> {
    /// As a policy has it, without `x-`.
    pub name: &'q str,
    pub value: &'q FieldValue,
    /// `None` for an argument.
    pub tier: Option<Tier>,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    InForce,
    Overridden,
    /// It is stored, and this queue does not act on it.
    Idle,
}

impl QueueDef {
    /// In order of name.
    pub fn given_settings(&self) -> Vec<GivenSetting<'_>> {
        let tiers = [Tier::User, Tier::Operator].into_iter();
        let tables = tiers.filter_map(|tier| Some((Some(tier), &self.policy_of(tier)?.definition)));
        let mut given = Vec::new();
        for (tier, table) in [(None, &self.arguments)].into_iter().chain(tables) {
            for (key, value) in table.iter() {
                let name = if tier.is_some() { Some(key) } else { name_of_argument(key) };
                let standing = name.map_or(Standing::Idle, |name| self.standing(name, value, tier));
                given.push(GivenSetting { name: name.unwrap_or(key), value, tier, standing });
            }
        }
        given.sort_by_key(|it| (it.name, it.standing != Standing::InForce));
        given
    }

    fn standing(&self, name: &str, value: &FieldValue, tier: Option<Tier>) -> Standing {
        let counts = match name {
            _ if self.is_moot(name) => return Standing::Idle,
            "ha-mode" | "ha-params" => tier == Mirroring::by_policies(self).map(|(tier, _)| tier),
            _ if tier.is_some() && !has_effect(name, false) => return Standing::Idle,
            "quorum-initial-group-size" | "target-group-size"
                if Mirroring::of(self) != Mirroring::Count(value.as_integer().unwrap_or(0) as usize) =>
            {
                false
            }
            _ => {
                let lowest = value.as_integer().and_then(|_| self.lowest(name));
                lowest.or_else(|| self.foremost(name)).is_some_and(|chosen| std::ptr::eq(chosen, value))
            }
        };
        if counts { Standing::InForce } else { Standing::Overridden }
    }

    /// Whether the setting has nothing to act on, given the others.
    fn is_moot(&self, name: &str) -> bool {
        let (rules, mirroring) = (Rules::of(self), Mirroring::of_classic(self));
        let is_resized = self.placement.replicas.as_ref().is_some_and(|replicas| replicas.size.is_some());
        match name {
            _ if is_only_for_streams(name) && !self.is_stream() => true,
            "initial-cluster-size" => is_resized,
            "max-age" | "max-length-bytes" => rules.stream.is_some_and(|stream| !stream.deletes),
            "stream-min-dirty-ratio"
            | "stream-tombstone-retention-ms"
            | "stream-min-compaction-lag-ms"
            | "stream-max-compaction-lag-ms" => rules.stream.is_some_and(|stream| !stream.compacts),
            "ha-mode" => mirroring.is_none(),
            "ha-params" => mirroring.is_none_or(|mirroring| mirroring == Mirroring::All),
            "cache-size" | "cache-ttl" => rules.deduplication.is_none(),
            "dead-letter-routing-key" | "dead-letter-strategy" => !rules.dead_letters,
            "delayed-retry-type" | "delayed-retry-min" | "delayed-retry-max" => rules.retry.is_none(),
            "overflow" => rules.max_length.is_none() && rules.max_bytes.is_none(),
            "quorum-initial-group-size" | "target-group-size" => self.kind != QueueKind::Quorum || is_resized,
            _ => false,
        }
    }
}

fn name_of_argument(key: &str) -> Option<&str> {
    match key.strip_prefix("x-")? {
        "ha-policy" => Some("ha-mode"),
        "ha-policy-params" => Some("ha-params"),
        name => has_effect(name, true).then_some(name),
    }
}
