//! What a queue's arguments, policy and operator policy come to together. Names are given without `x-`.

use std::cmp::{max_by_key, min_by_key};
use std::sync::Arc;

use leveret_protocol::{FieldTable, FieldValue};

use super::{Policy, QueueDef, QueueKind};

impl QueueDef {
    /// The lowest of the three, but that a stream's policies win over its argument. A negative number stands for no limit, and so for no value.
    pub fn integer_setting(&self, name: &str) -> Option<i64> {
        self.lowest(name)?.as_integer()
    }

    pub(crate) fn unsigned_setting(&self, name: &str) -> Option<u64> {
        self.integer_setting(name)?.try_into().ok()
    }

    /// The argument, or else the operator policy, or else the policy. As in RabbitMQ, a quorum queue's `overflow`
    /// and a stream's settings have the argument last.
    pub fn text_setting(&self, name: &str) -> Option<&str> {
        self.foremost(name)?.as_str()
    }

    /// The argument, or else the policy.
    pub fn flag_setting(&self, name: &str) -> bool {
        self.foremost(name).and_then(FieldValue::as_bool).unwrap_or(false)
    }

    /// The two policies merged, without the arguments.
    pub fn effective_definition(&self) -> FieldTable {
        let mut merged = FieldTable::new();
        for policy in self.policy.iter().chain(&self.operator_policy) {
            for (name, value) in policy.definition.iter() {
                merged.insert(name, self.by_policies(name).unwrap_or(value).clone());
            }
        }
        merged
    }

    pub(crate) fn lowest(&self, name: &str) -> Option<&FieldValue> {
        if self.is_stream() {
            return self.foremost(name);
        }
        let values = [self.argument(name), self.by_policies(name)].into_iter().flatten();
        values.filter(|value| value.as_integer() >= Some(0)).min_by_key(|value| value.as_integer())
    }

    pub(crate) fn foremost(&self, name: &str) -> Option<&FieldValue> {
        let (argument, policies) = (self.argument(name), self.by_policies(name));
        let policies_win = match self.kind {
            QueueKind::Classic => false,
            QueueKind::Quorum => name == "overflow",
            QueueKind::Stream => name != "initial-cluster-size",
        };
        if policies_win { policies.or(argument) } else { argument.or(policies) }
    }

    fn argument(&self, name: &str) -> Option<&FieldValue> {
        self.arguments.iter().find(|(key, _)| key.strip_prefix("x-") == Some(name)).map(|(_, value)| value)
    }

    fn by_policies(&self, name: &str) -> Option<&FieldValue> {
        match (value_in(&self.policy, name), value_in(&self.operator_policy, name)) {
            (Some(users), Some(operators)) => Some(merge(name, users, operators)),
            (users, operators) => users.or(operators),
        }
    }
}

fn value_in<'a>(policy: &'a Option<Arc<Policy>>, name: &str) -> Option<&'a FieldValue> {
    policy.as_ref()?.definition.get(name)
}

fn merge<'a>(name: &str, users: &'a FieldValue, operators: &'a FieldValue) -> &'a FieldValue {
    // Read without its sign, a negative number is above every limit.
    let size = |value: &&FieldValue| value.as_integer().map(i64::cast_unsigned);
    match name {
        "target-group-size" => max_by_key(users, operators, size),
        "queue-version" | "ha-params" => operators,
        _ => min_by_key(operators, users, size),
    }
}
