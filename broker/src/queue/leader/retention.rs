//! What a stream's leader decides for all replicas: how segments are cut, which go, and how far all have cleaned.

use leveret_cluster::raft::Millis;

use super::agenda::Agenda;
use crate::queue::contents::Contents;
use crate::queue::machine::{Command, Machine, Segmenting, StreamCommand};
use crate::stream::StreamRules;
use crate::time::earliest;

/// While records arrive.
const JUDGE_EVERY: Millis = 100;

pub struct Retention {
    /// These three are what the log will say once all that has been proposed is applied.
    segmenting: Option<Segmenting>,
    first: u64,
    cleaned_below: u64,
    /// What all replicas have reported.
    pub cleaned_everywhere: u64,
    judge_at: Option<Millis>,
    judged_end: u64,
}

impl Retention {
    pub fn new(machine: &Machine) -> Self {
        let outline = machine.stream.as_deref();
        Self {
            segmenting: outline.map(|outline| outline.segmenting),
            first: machine.first_offset(),
            cleaned_below: outline.map_or(0, |outline| outline.cleaned_everywhere_below()),
            cleaned_everywhere: 0,
            judge_at: None,
            judged_end: 0,
        }
    }

    pub fn set_rules(&mut self, rules: &StreamRules, agenda: &mut Agenda) {
        let segmenting = Segmenting { bytes: rules.segment_bytes, age: rules.segment_age };
        if self.segmenting.replace(segmenting) != Some(segmenting) {
            agenda.add(Command::Stream(StreamCommand::Segmenting(segmenting)), 0);
        }
        self.judge_at = Some(0);
    }

    /// Returns when to run again.
    pub fn run(
        &mut self,
        rules: &StreamRules,
        contents: &mut Contents,
        agenda: &mut Agenda,
        now: Millis,
    ) -> Option<Millis> {
        let Contents { machine, stores, .. } = contents;
        if self.cleaned_everywhere > self.cleaned_below {
            self.cleaned_below = self.cleaned_everywhere;
            agenda.add(Command::Stream(StreamCommand::Cleaned { below: self.cleaned_below, time: now }), 0);
        }
        let (max_age, max_bytes) = if rules.deletes { (rules.max_age, rules.max_bytes) } else { (None, None) };
        let max_lag = rules.max_lag.filter(|_| rules.compacts);
        let outline = machine.stream.as_deref().filter(|_| max_age.or(max_bytes).or(max_lag).is_some())?;
        if self.judged_end != machine.next_offset() {
            self.judge_at = earliest([self.judge_at, Some(now + JUDGE_EVERY)]);
        }
        if self.judge_at.take_if(|due| *due <= now).is_none() {
            return self.judge_at;
        }
        self.judged_end = machine.next_offset();

        let mut roll_at = max_lag.zip(outline.active).map(|(lag, active)| active.first_time.saturating_add(lag));
        if roll_at.take_if(|due| *due <= now).is_some() {
            agenda.add(Command::Stream(StreamCommand::Roll), 0);
        }
        // The newest stays, whatever its age and size.
        let closed = outline.closed_from(self.first);
        let older = &closed[..closed.len().saturating_sub(outline.active.is_none().into())];
        // The store can only guess at a place within a file. What has arrived is known exactly, and is never less.
        let needless_below =
            max_bytes.map_or(0, |bytes| stores.of(0).start_of_newest(bytes).min(outline.start_of_newest(bytes)));
        let expiry = |last_time: Millis| max_age.map(|age| last_time.saturating_add(age));
        let count =
            older.partition_point(|it| it.end <= needless_below || expiry(it.last_time).is_some_and(|due| due <= now));
        if let Some(last) = older[..count].last() {
            agenda.add(Command::Remove((self.first..last.end).into()), 0);
            self.first = last.end;
        }
        self.judge_at = earliest([roll_at, older.get(count).and_then(|stretch| expiry(stretch.last_time))]);
        self.judge_at
    }
}
