//! What the source holds: its definitions and its queues.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use fancy_regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::management::Management;
use super::report::{Note, Remaining};
use super::source::Source;
use crate::output::shell_quoted;

const QUEUES: &str = "queues?columns=vhost,name,type,exclusive,auto_delete,messages,message_bytes";

pub struct Inventory {
    pub overview: Value,
    /// Each list by its name.
    pub definitions: BTreeMap<String, Vec<Value>>,
    /// What is left out before the node sees it.
    pub notes: Vec<Note>,
    queues: Vec<Queue>,
    user: String,
}

/// The numbers may be some seconds old, or missing.
#[derive(Deserialize)]
struct Queue {
    vhost: String,
    name: String,
    r#type: Option<String>,
    #[serde(default)]
    exclusive: bool,
    /// Missing while the queue is down.
    auto_delete: Option<bool>,
    messages: Option<u64>,
    message_bytes: Option<u64>,
}

impl Inventory {
    pub async fn take(management: &Management<'_>, source: &Source) -> Result<Self> {
        let export: Map<String, Value> = management.get("definitions").await?;
        let lists = export.into_iter().filter_map(|(name, list)| Some((name, serde_json::from_value(list).ok()?)));
        let (overview, queues) = tokio::try_join!(management.get("overview"), management.get(QUEUES))?;
        let (definitions, user) = (lists.collect(), source.user.clone());
        let mut inventory = Self { overview, definitions, notes: Vec::new(), queues, user };
        inventory.name_queue_types();
        if !source.vhosts.is_empty() {
            inventory.keep_only(&source.vhosts)?;
        }
        let exclusive = inventory.queues.extract_if(.., |queue| queue.exclusive);
        let text = "it is exclusive to a connection, whose client declares it again";
        inventory.notes.extend(exclusive.map(|queue| Note::left_out("queue", Some(queue.vhost), queue.name, text)));
        Ok(inventory)
    }

    pub fn product(&self) -> String {
        let text = |field: &str| self.overview[field].as_str();
        format!("{} {}", text("product_name").unwrap_or("RabbitMQ"), text("product_version").unwrap_or_default())
    }

    /// As the node wants to be told them, and the others that hold messages.
    pub fn movable_queues(&self, notes: &[Note]) -> (Vec<Value>, Vec<Remaining>) {
        let left_out = notes.iter().filter(|note| note.left_out && note.kind == "queue");
        let left_out = BTreeSet::from_iter(left_out.map(|note| (note.vhost.as_deref(), &note.name)));
        let grants = self.definitions.get("permissions").into_iter().flatten().filter(|it| it["user"] == *self.user);
        let readable: BTreeMap<_, _> = grants.map(|grant| (grant["vhost"].as_str(), pattern(&grant["read"]))).collect();

        let (mut movable, mut stranded) = (Vec::new(), Vec::new());
        for queue @ Queue { vhost, name, messages, .. } in &self.queues {
            let may_read = |read: &Option<Regex>| read.as_ref().is_none_or(|it| it.is_match(name).unwrap_or(true));
            let error = if left_out.contains(&(Some(vhost), name)) {
                (*messages != Some(0)).then(|| "the queue is left out".to_owned())
            } else if !readable.get(&Some(vhost)).is_some_and(may_read) {
                let (user, vhost) = (shell_quoted(&self.user), shell_quoted(vhost));
                Some(format!(
                    "{user} may not read there; run: rabbitmqctl set_permissions -p {vhost} {user} '.*' '.*' '.*'"
                ))
            } else {
                let mean_bytes = queue.message_bytes.zip(*messages).and_then(|(bytes, count)| bytes.checked_div(count));
                let (auto_delete, stream) =
                    (queue.auto_delete.unwrap_or(true), queue.r#type.as_deref() == Some("stream"));
                movable.push(
                    json!({ "vhost": vhost, "name": name, "auto_delete": auto_delete, "stream": stream, "mean_bytes": mean_bytes }),
                );
                None
            };
            let (vhost, name) = (vhost.clone(), name.clone());
            stranded.extend(error.is_some().then_some(Remaining {
                vhost,
                name,
                messages: *messages,
                consumers: None,
                error,
            }));
        }
        (movable, stranded)
    }

    fn list(&mut self, name: &str) -> &mut Vec<Value> {
        self.definitions.entry(name.to_owned()).or_default()
    }

    /// Otherwise a queue that is older than its vhost's default type would change its type.
    fn name_queue_types(&mut self) {
        let types = self.queues.iter().map(|it| ((Some(it.vhost.as_str()), Some(it.name.as_str())), &it.r#type));
        let types = BTreeMap::from_iter(types);
        for queue in self.definitions.get_mut("queues").into_iter().flatten() {
            let kind = types.get(&(queue["vhost"].as_str(), queue["name"].as_str())).and_then(|&kind| kind.clone());
            if let (Some(kind), Some(Value::Object(arguments))) = (kind, queue.get_mut("arguments")) {
                arguments.insert("x-queue-type".to_owned(), kind.into());
            }
        }
    }

    fn keep_only(&mut self, vhosts: &[String]) -> Result<()> {
        let is_kept = |name: &Value| vhosts.iter().any(|vhost| name == vhost);
        let others = Vec::from_iter(self.list("vhosts").extract_if(.., |vhost| !is_kept(&vhost["name"])));
        for vhost in vhosts {
            ensure!(self.list("vhosts").iter().any(|it| it["name"] == *vhost), "RabbitMQ has no vhost {vhost:?}");
        }
        let names = others.iter().filter_map(|vhost| vhost["name"].as_str());
        let text = "the command names other vhosts";
        self.notes.extend(names.map(|name| Note::left_out("vhost", None, name.to_owned(), text)));

        self.definitions.values_mut().for_each(|list| list.retain(|it| it.get("vhost").is_none_or(is_kept)));
        self.queues.retain(|queue| vhosts.contains(&queue.vhost));
        self.list("global_parameters").clear();
        let users = Vec::from_iter(self.list("permissions").iter().map(|grant| grant["user"].clone()));
        self.list("users").retain(|user| users.contains(&user["name"]));
        Ok(())
    }
}

/// `None` if only RabbitMQ can tell. An empty permission allows nothing.
fn pattern(permission: &Value) -> Option<Regex> {
    Regex::new(permission.as_str().map(|text| if text.is_empty() { "^$" } else { text })?).ok()
}
