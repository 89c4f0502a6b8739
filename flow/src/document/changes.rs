//! Says what an edit did, for the history. It names settings, and gives no values.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::{Document, is_same};

const LAYOUT: [&str; 2] = ["position", "color"];
const MOST_BYTES: usize = 800;

impl Document {
    /// Empty if only the layout differs.
    pub(crate) fn changes_since(&self, old: &Self) -> Vec<String> {
        let connections = |document: &Self| {
            BTreeMap::from_iter(document.connections.iter().map(|it| (format!("{} > {}", it.from, it.to), it.clone())))
        };
        let mut deeds = differences("", &old.components, &self.components);
        deeds.extend(differences("the connection ", &connections(old), &connections(self)));
        deeds.extend(differences("the group ", &old.groups, &self.groups));
        deeds.extend((self.description != old.description).then(|| "changed the description".to_owned()));
        deeds.extend((self.provenance != old.provenance).then(|| "changed the provenance".to_owned()));
        deeds
    }
}

/// As many as fit an entry of the history.
pub(crate) fn abridged(items: &[String], separator: &str) -> String {
    let mut length = 0;
    let fits = |item: &&String| {
        length += item.len() + separator.len();
        length <= MOST_BYTES
    };
    let shown = items.iter().take_while(fits).count();
    let rest = (shown < items.len()).then(|| format!("and {} more", items.len() - shown));
    Vec::from_iter(items[..shown].iter().cloned().chain(rest)).join(separator)
}

fn differences<T: Serialize>(what: &str, old: &BTreeMap<String, T>, new: &BTreeMap<String, T>) -> Vec<String> {
    let deed = |name: &String| match (old.get(name), new.get(name)) {
        (Some(old), Some(new)) => {
            let keys = changed_keys(old, new);
            (!keys.is_empty()).then(|| format!("changed {what}{name} ({})", keys.join(", ")))
        }
        (old, _) => Some(format!("{} {what}{name}", if old.is_some() { "removed" } else { "added" })),
    };
    BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(deed).collect()
}

fn changed_keys(old: &impl Serialize, new: &impl Serialize) -> Vec<String> {
    let (old, new) = (serde_json::to_value(old).unwrap_or_default(), serde_json::to_value(new).unwrap_or_default());
    let keys = BTreeSet::from_iter([&old, &new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()));
    keys.into_iter().filter(|key| !is_same(&old[key], &new[key]) && !LAYOUT.contains(&key.as_str())).cloned().collect()
}
