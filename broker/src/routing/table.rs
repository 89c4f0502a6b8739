//! The bindings of one exchange, indexed as its type needs them.
//!
//! Tables are persistent: a copy shares all with its original, and a change costs the same however many bindings there
//! are.

use super::seen::Seen;
use super::{direct, fanout, hash, headers, topic};
use crate::Error;
use crate::meta::{Binding, BindingDef, ExchangeDef, ExchangeKind, Target};

#[derive(Clone)]
pub struct Table {
    index: Index,
    bindings_to_exchanges: usize,
}

#[derive(Clone)]
enum Index {
    Direct(direct::Direct),
    Fanout(fanout::Fanout),
    Topic(topic::Topic),
    Headers(headers::Headers),
    Hash(hash::Hash),
}

/// All that routing looks at.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub key: &'a [u8],
    /// From `CC` and `BCC`.
    pub more_keys: &'a [&'a [u8]],
    pub properties: &'a [u8],
}

impl<'a> Address<'a> {
    pub fn keys(self) -> impl Iterator<Item = &'a [u8]> {
        [self.key].into_iter().chain(self.more_keys.iter().copied())
    }
}

pub fn check_binding(source: &ExchangeDef, binding: &Binding) -> Result<(), Error> {
    match source.routes_as() {
        ExchangeKind::Headers => headers::check_arguments(&binding.arguments),
        ExchangeKind::ConsistentHash => hash::weight(&binding.key).map(drop),
        _ => Ok(()),
    }
}

impl Table {
    pub fn new(exchange: &ExchangeDef) -> Self {
        let index = match exchange.routes_as() {
            ExchangeKind::Direct | ExchangeKind::Delayed => Index::Direct(Default::default()),
            ExchangeKind::Fanout => Index::Fanout(Default::default()),
            ExchangeKind::Topic => Index::Topic(Default::default()),
            ExchangeKind::Headers => Index::Headers(Default::default()),
            ExchangeKind::ConsistentHash => Index::Hash(hash::Hash::new(&exchange.arguments)),
        };
        Self { index, bindings_to_exchanges: 0 }
    }

    /// The binding must not be there yet.
    pub fn add(&mut self, binding: &BindingDef) {
        self.bindings_to_exchanges += usize::from(matches!(binding.target, Target::Exchange(_)));
        let (key, target) = (binding.key.as_bytes(), binding.target.clone());
        match &mut self.index {
            Index::Direct(direct) => direct.add(key, target),
            Index::Fanout(fanout) => fanout.add(target),
            Index::Topic(topic) => topic.add(key, target),
            Index::Headers(headers) => headers.add(&binding.arguments, target),
            Index::Hash(hash) => hash.add(&binding.key, target),
        }
    }

    /// The binding must be there.
    pub fn remove(&mut self, binding: &BindingDef) {
        self.bindings_to_exchanges -= usize::from(matches!(binding.target, Target::Exchange(_)));
        let (key, target) = (binding.key.as_bytes(), &binding.target);
        match &mut self.index {
            Index::Direct(direct) => direct.remove(key, target),
            Index::Fanout(fanout) => fanout.remove(target),
            Index::Topic(topic) => topic.remove(key, target),
            Index::Headers(headers) => headers.remove(&binding.arguments, target),
            Index::Hash(hash) => hash.remove(&binding.key, target),
        }
    }

    /// Itself, or through an exchange that it leads to.
    pub(super) fn may_read_properties(&self) -> bool {
        match &self.index {
            Index::Headers(_) => true,
            Index::Hash(hash) if hash.reads_properties() => true,
            _ => self.bindings_to_exchanges > 0,
        }
    }

    /// A target may be found more than once.
    pub(super) fn find<'t>(&'t self, address: Address, found: &mut impl FnMut(&'t Target)) {
        if address.more_keys.is_empty() || !matches!(self.index, Index::Direct(_) | Index::Topic(_)) {
            return self.find_key(address.key, address.properties, found);
        }
        // Each binding once, or the result would grow with the product of the keys and the bindings.
        let mut seen = Seen::default();
        for key in address.keys() {
            self.find_key(key, address.properties, &mut |target| {
                if seen.insert(target) {
                    found(target);
                }
            });
        }
    }

    #[inline]
    fn find_key<'t>(&'t self, key: &[u8], properties: &[u8], found: &mut impl FnMut(&'t Target)) {
        match &self.index {
            Index::Direct(direct) => direct.find(key, found),
            Index::Fanout(fanout) => fanout.find(found),
            Index::Topic(topic) => topic.find(key, found),
            Index::Headers(headers) => headers.find(properties, found),
            Index::Hash(hash) => hash.find(key, properties, found),
        }
    }
}
