//! All that was given, by key, and an account of what has been done with it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use leveret_broker::node::Setting;

use super::entry::{Entry, Source};

const SECRETS: [&str; 1] = ["default_pass"];

#[derive(Default)]
pub struct Sheet {
    /// With the order in which they were given.
    unread: BTreeMap<String, (usize, Entry)>,
    given: usize,
    /// The keys that have a meaning. Those that end with a dot begin a family of keys.
    known: Vec<String>,
    effective: BTreeMap<String, Setting>,
    passed_over: Vec<Entry>,
    remarks: Vec<String>,
    private: Vec<PathBuf>,
}

impl Sheet {
    /// A later value replaces an earlier one.
    pub fn put(&mut self, entry: Entry) -> anyhow::Result<()> {
        if entry.value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(entry.error("the value is not UTF-8 text"));
        }
        if let Some((_, earlier)) = self.unread.get(&entry.key)
            && earlier.value != entry.value
            && entry.is_in_a_file()
        {
            self.remarks.push(format!("{earlier} is overridden by {}", entry.source));
        }
        self.given += 1;
        self.unread.insert(entry.key.clone(), (self.given, entry));
        Ok(())
    }

    /// In the order in which they were given.
    pub fn unread(&self) -> impl Iterator<Item = &Entry> {
        let mut entries: Vec<_> = self.unread.values().collect();
        entries.sort_by_key(|(order, _)| order);
        entries.into_iter().map(|(_, entry)| entry)
    }

    /// Whether it was given, and has yet to be taken.
    pub fn has(&self, key: &str) -> bool {
        self.unread.contains_key(key)
    }

    pub fn take(&mut self, key: &str) -> Option<Entry> {
        self.take_first(&[key])
    }

    /// For a setting with several names. The others are left, and so are listed as having no effect.
    pub fn take_first(&mut self, keys: &[&str]) -> Option<Entry> {
        self.known.extend(keys.iter().map(|key| key.to_string()));
        keys.iter().find_map(|key| self.remove(key))
    }

    /// All whose keys begin with `start`, which ends with a dot, each with the rest of its key.
    pub fn take_family(&mut self, start: &str) -> Vec<(String, Entry)> {
        self.known.push(start.to_owned());
        let keys: Vec<_> = self.unread().map(|entry| entry.key.clone()).filter(|key| key.starts_with(start)).collect();
        keys.iter().filter_map(|key| Some((key[start.len()..].replace("\\.", "."), self.remove(key)?))).collect()
    }

    /// Like [`Self::take_family`], for a list: in the order of the numbers that end the keys.
    pub fn take_list(&mut self, start: &str) -> Vec<Entry> {
        let mut items = self.take_family(start);
        items.sort_by_key(|(rank, _)| rank.parse().unwrap_or(u64::MAX));
        items.into_iter().map(|(_, entry)| entry).collect()
    }

    pub fn get<T>(&mut self, key: &str, parse: impl Fn(&str) -> anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        self.take(key).map(|entry| entry.parse(parse)).transpose()
    }

    pub fn get_or<T>(
        &mut self,
        key: &str,
        default: impl Display,
        parse: impl Fn(&str) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let given = self.get(key, &parse)?;
        self.assume(key, &default);
        given.map_or_else(|| parse(&default.to_string()), Ok)
    }

    /// Notes the default of a key, unless it was given.
    pub fn assume(&mut self, key: &str, value: impl Display) {
        self.effective.entry(key.to_owned()).or_insert_with(|| setting(key, value, "default"));
    }

    /// For an entry that was taken, and turns out to have no effect.
    pub fn pass_over(&mut self, entry: Entry) {
        self.overrule(&entry);
        self.passed_over.push(entry);
    }

    /// For an entry that was taken, and is beaten by one with another key.
    pub fn overrule(&mut self, entry: &Entry) {
        self.effective.remove(&entry.key);
    }

    /// For an entry that asks for more than there can be.
    pub fn lower(&mut self, entry: &Entry, most: impl Display) {
        self.remarks.push(format!("{entry} is taken as {most}, which is the most that Leveret allows"));
        self.effective.insert(entry.key.clone(), setting(&entry.key, most, &entry.source));
    }

    pub fn remark(&mut self, text: String) {
        self.remarks.push(text);
    }

    /// For a file or a folder that the node's settings come from, which no flow may reach.
    pub fn keep_private(&mut self, path: PathBuf) {
        self.private.push(path);
    }

    pub fn take_private(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.private)
    }

    /// The settings in effect and the remarks for the log. It fails if a key that is left looks like a slip.
    pub fn finish(mut self) -> anyhow::Result<(Vec<Setting>, Vec<String>)> {
        let mut idle: Vec<_> = self.unread().cloned().collect();
        for entry in &idle {
            if let Some(meant) = self.known.iter().find_map(|known| mended(&entry.key, known)) {
                return Err(entry.error(format_args!("there is no such setting; did you mean {meant}?")));
            }
        }
        idle.append(&mut self.passed_over);
        let mut places = BTreeMap::<String, BTreeMap<usize, String>>::new();
        for Entry { key, source, .. } in idle {
            match source {
                Source::Line(file, number) => {
                    let lines = places.entry(format!("these keys of {}", file.display())).or_default();
                    lines.insert(number, format!("{key} (line {number})"));
                }
                Source::Named(name) => self.remarks.push(format!("{name} has no effect with the other settings")),
            }
        }
        for (place, lines) in places {
            let keys: Vec<_> = lines.into_values().collect();
            self.remarks.push(format!("{place} have no effect here: {}", keys.join(", ")));
        }
        Ok((self.effective.into_values().collect(), self.remarks))
    }

    fn remove(&mut self, key: &str) -> Option<Entry> {
        let (_, entry) = self.unread.remove(key)?;
        self.effective.insert(key.to_owned(), setting(key, &entry.value, &entry.source));
        Some(entry)
    }
}

fn setting(key: &str, value: impl Display, source: impl Display) -> Setting {
    let value = if SECRETS.contains(&key) { "********".to_owned() } else { value.to_string() };
    Setting { key: key.to_owned(), value, source: source.to_string() }
}

/// What `key` would be without its slip, if it is one or two letters away from `known`.
fn mended(key: &str, known: &str) -> Option<String> {
    let (known, compared) = match known.strip_suffix('.') {
        Some(family) => (family, key.match_indices('.').nth(family.matches('.').count())?.0),
        None => (known, key.len()),
    };
    let (start, rest) = key.split_at(compared);
    let slips = if known.len() < 10 { 1 } else { 2 };
    let is_near =
        start.len().abs_diff(known.len()) <= slips && strsim::osa_distance(&start.to_lowercase(), known) <= slips;
    (is_near && start != known).then(|| format!("{known}{rest}"))
}
