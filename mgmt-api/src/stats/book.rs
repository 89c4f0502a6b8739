//! What has happened on this node, by subject. A message counts on the node of its client, and a queue's length on that
//! of its leader, so the figures of a cluster are plain sums. Nothing here does I/O or reads a clock.

use foldhash::{HashMap, HashSet};
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::ids::QueueId;
use leveret_broker::meta::{QueueDef, Topology};
use leveret_broker::registry::{About, Activity, Counter, News};

use super::series::{DAY, HOUR, Second, Series};
use super::subject::{Field, Subject};

/// With more history than this, steps grow.
const PACKED_BYTES: usize = 4 << 20;
/// Makes even the finest step longer than a day.
const COARSEST: Second = 1 << 15;

#[derive(Default)]
pub struct Book {
    pages: HashMap<Subject, Page>,
    /// The time that changes are noted under.
    stamp: Second,
    /// The last second of which all is known.
    pub complete: Second,
    /// Steps are 2 to this power times the usual.
    coarseness: u32,
    /// Subjects that are gone, and still on the disk.
    removed: Vec<Subject>,
    is_worth_saving: bool,
}

#[derive(Default)]
struct Page {
    series: Series,
    is_on_disk: bool,
    is_changed: bool,
}

impl Book {
    /// Other nodes have led this one's replicated queues since `saved_at`, and must not be counted on top of it.
    pub fn restore(saved: Vec<(Subject, Series)>, saved_at: Second, topology: &Topology) -> Self {
        let pages =
            saved.into_iter().map(|(subject, series)| (subject, Page { series, is_on_disk: true, is_changed: false }));
        let mut book = Self { pages: pages.collect(), stamp: saved_at.saturating_add(1), ..Self::default() };
        for queue in topology.queues().filter(|queue| queue.placement.nodes().count() > 1) {
            for field in Field::LENGTHS {
                let length = book.value(&Subject::Queue(queue.id), field);
                for subject in counted_under(queue, topology) {
                    book.add(subject, field, length.saturating_neg());
                }
            }
        }
        book
    }

    pub fn series(&self, subject: &Subject) -> Option<&Series> {
        self.pages.get(subject).map(|page| &page.series)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Subject, &Series)> {
        self.pages.iter().map(|(subject, page)| (subject, &page.series))
    }

    fn value(&self, subject: &Subject, field: Field) -> i64 {
        self.series(subject).map_or(0, |series| series.value(field))
    }

    /// Until the round that completes a second, what comes in still belongs to it.
    pub fn set_time(&mut self, now: Second) {
        let stamp = now + u32::from(now == self.complete);
        // A restart within a second is one behind. More than that, and the clock has been set back.
        if stamp + 1 < self.stamp {
            self.pages.values_mut().for_each(|page| page.series.forget_after(stamp));
            self.stamp = stamp;
        }
        self.stamp = self.stamp.max(stamp);
    }

    fn add(&mut self, subject: Subject, field: Field, by: i64) {
        if by != 0 {
            self.is_worth_saving |= subject.is_lasting() && !field.is_restless();
            let page = self.pages.entry(subject).or_default();
            page.series.add(self.stamp, field, by);
            page.is_changed = true;
        }
    }

    pub fn set(&mut self, subject: &Subject, field: Field, value: u64) {
        self.add(subject.clone(), field, (value as i64).saturating_sub(self.value(subject, field)));
    }

    pub fn note(&mut self, news: News, topology: &Topology) {
        for (counter, count) in news.churn {
            self.add(Subject::Node, Field::Count(counter), count as i64);
        }
        for Activity { vhost, connection, counts } in news.clients {
            for ((about, counter), count) in counts {
                let mut add = |subject| self.add(subject, Field::Count(counter), count as i64);
                match about {
                    About::Client | About::Channel(_) => {
                        add(Subject::Node);
                        add(Subject::Vhost(vhost.clone()));
                        match (about, connection) {
                            (About::Channel(serial), _) => add(Subject::Channel(serial)),
                            (_, Some(client)) => add(Subject::Connection(client)),
                            (_, None) => {}
                        }
                    }
                    About::Exchange(serial) => {
                        add(Subject::Exchange(vhost.clone(), serial));
                        if counter == Counter::Routed {
                            add(Subject::Node);
                        }
                    }
                    About::Queue(id) if listed_queue(topology, id).is_some() => add(Subject::Queue(id)),
                    About::Queue(_) => {}
                }
            }
        }
    }

    /// `census` has the queues that this node leads. Every other has no length here.
    pub fn note_lengths(&mut self, census: &[(QueueId, QueueStatus)], topology: &Topology) {
        let mut lengths: HashMap<Subject, [u64; 3]> = HashMap::default();
        for (id, status) in census {
            let own = [status.ready, status.unacknowledged, status.delayed];
            let queue = Some(*id).filter(|_| own != [0; 3]).and_then(|id| listed_queue(topology, id));
            for subject in queue.into_iter().flat_map(|queue| counted_under(queue, topology)) {
                lengths.entry(subject).or_default().iter_mut().zip(own).for_each(|(sum, length)| *sum += length);
            }
        }
        for (subject, series) in self.all() {
            if Field::LENGTHS.iter().any(|&field| series.value(field) != 0) {
                lengths.entry(subject.clone()).or_default();
            }
        }
        for (subject, lengths) in lengths {
            Field::LENGTHS.into_iter().zip(lengths).for_each(|(field, length)| self.set(&subject, field, length));
        }
    }

    pub fn retain(&mut self, exists: impl Fn(&Subject) -> bool) {
        for (subject, page) in self.pages.extract_if(|subject, _| !exists(subject)) {
            self.removed.extend(page.is_on_disk.then_some(subject));
        }
        if self.pages.capacity() > 4 * self.pages.len() {
            self.pages.shrink_to_fit();
        }
    }

    pub fn settle(&mut self, now: Second) {
        self.pages.values_mut().for_each(|page| page.series.settle(now));
    }

    pub fn thin(&mut self, now: Second) {
        if self.packed_bytes() < PACKED_BYTES / 2 {
            self.coarseness = self.coarseness.saturating_sub(1);
        }
        loop {
            for (subject, page) in &mut self.pages {
                let coarseness = if *subject == Subject::Node { 1 } else { 1 << self.coarseness };
                page.series.thin(now, if subject.is_lasting() { DAY } else { HOUR }, coarseness);
            }
            if self.packed_bytes() <= PACKED_BYTES || 1 << self.coarseness >= COARSEST {
                return;
            }
            self.coarseness += 1;
        }
    }

    fn packed_bytes(&self) -> usize {
        self.pages.values().map(|page| page.series.packed_bytes()).sum()
    }

    /// About what all of it takes when it is saved.
    pub fn saved_bytes(&self) -> u64 {
        (self.packed_bytes() + 64 * self.pages.len()) as u64
    }

    pub fn is_worth_saving(&self) -> bool {
        self.is_worth_saving || !self.removed.is_empty()
    }

    /// What has changed since the last call, or all there is. A subject without a series is gone.
    pub fn take_changes(&mut self, all: bool) -> impl Iterator<Item = (Subject, Option<&Series>)> {
        self.is_worth_saving = false;
        let removed = std::mem::take(&mut self.removed).into_iter().map(|subject| (subject, None));
        let changed =
            self.pages.iter_mut().filter(move |(subject, page)| subject.is_lasting() && (all || page.is_changed));
        removed.chain(changed.map(|(subject, page)| {
            (page.is_on_disk, page.is_changed) = (true, false);
            (subject.clone(), Some(&page.series))
        }))
    }
}

/// `None` for the hidden queue of a direct reply-to, too.
fn listed_queue(topology: &Topology, id: QueueId) -> Option<&QueueDef> {
    topology.queue_by_id(id).map(|queue| &**queue).filter(|queue| !queue.is_hidden())
}

/// Tells which subjects exist, given the open connections and channels.
pub fn existing(topology: &Topology, clients: impl Iterator<Item = Subject>) -> impl Fn(&Subject) -> bool {
    let mut subjects: HashSet<_> = clients.chain([Subject::Node]).collect();
    for vhost in topology.vhosts() {
        let exchanges = vhost.exchanges().map(|exchange| exchange.serial).chain([0]);
        subjects.extend(exchanges.map(|serial| Subject::Exchange(vhost.id(), serial)).chain([Subject::vhost(vhost)]));
    }
    move |subject| match subject {
        Subject::Queue(id) => topology.queue_by_id(*id).is_some(),
        other => subjects.contains(other),
    }
}

/// Where a queue's length counts. A stream's records are no backlog, so they are in no total.
fn counted_under(queue: &QueueDef, topology: &Topology) -> impl Iterator<Item = Subject> {
    let vhost = topology.vhost(&queue.vhost).filter(|_| !queue.is_stream());
    vhost.into_iter().flat_map(|vhost| [Subject::vhost(vhost), Subject::Node]).chain([Subject::Queue(queue.id)])
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Second = 20_000 * DAY;

    fn queue(id: u64) -> Subject {
        Subject::Queue(QueueId(id))
    }

    #[test]
    fn many_busy_queues_stay_within_the_bound_and_leave_the_totals_their_detail() {
        let mut book = Book::default();
        for now in (START..=START + 600).step_by(5) {
            book.set_time(now);
            for subject in (0..3500).map(queue).chain([Subject::Node]) {
                book.add(subject, Field::Ready, 1 << 50);
            }
        }
        book.settle(START + 610);
        assert!(book.packed_bytes() > PACKED_BYTES);
        book.thin(START + 610);
        assert!(book.packed_bytes() <= PACKED_BYTES);
        let samples = book.series(&Subject::Node).unwrap().samples(Field::Ready, [START + 5, START].into_iter());
        assert_eq!(samples, [2 << 50, 1 << 50]);
    }

    #[test]
    fn only_changes_are_saved_and_what_was_never_saved_leaves_no_trace() {
        let mut book = Book::default();
        let changes =
            |book: &mut Book| Vec::from_iter(book.take_changes(false).map(|(it, series)| (it, series.is_some())));
        book.set(&Subject::Node, Field::Memory, 9);
        book.set(&queue(1), Field::Ready, 0);
        assert!(!book.is_worth_saving() && book.series(&queue(1)).is_none());
        book.set(&queue(1), Field::Ready, 3);
        book.set(&queue(2), Field::Ready, 3);
        assert_eq!(changes(&mut book).len(), 3);
        book.set(&queue(1), Field::Ready, 3);
        assert!(!book.is_worth_saving());
        book.set(&queue(3), Field::Ready, 3);
        book.retain(|subject| ![queue(2), queue(3)].contains(subject));
        assert_eq!(changes(&mut book), [(queue(2), false)]);
    }
}
