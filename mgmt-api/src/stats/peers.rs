//! The totals that other nodes last gave, so that a sum does not fall when one of them is away or has lost its last minute.

use foldhash::HashMap;
use leveret_broker::ids::NodeId;

use super::figures::{Line, Share, add_line};
use super::subject::{Field, Subject};

#[derive(Default)]
pub struct Remembered(HashMap<Subject, Vec<Total>>);

struct Total {
    node: NodeId,
    field: Field,
    value: i64,
}

impl Remembered {
    /// What a node has said before and does not say now is added as a line that stands still.
    pub fn add_up(&mut self, own: NodeId, subjects: Vec<Subject>, mut shares: Vec<(NodeId, Share)>) -> Share {
        let mut sum = Share::default();
        for subject in subjects {
            let answered = shares.iter_mut().filter_map(|(node, share)| Some((*node, share.remove(&subject)?)));
            let said: Vec<_> = answered.flat_map(|(node, lines)| lines.into_iter().map(move |it| (node, it))).collect();
            let mut totals = self.0.remove(&subject).unwrap_or_default();
            let mut lines = Vec::new();
            for total in &totals {
                let same = said.iter().find(|(node, line)| (*node, line.field) == (total.node, total.field));
                let lacking = total.value.saturating_sub(same.map_or(0, |(_, line)| line.value));
                if lacking > 0 {
                    add_line(&mut lines, Line::still(total.field, lacking));
                }
            }
            for (node, line) in said {
                if node != own && matches!(line.field, Field::Count(_)) {
                    raise(&mut totals, Total { node, field: line.field, value: line.value });
                }
                add_line(&mut lines, line);
            }
            if !totals.is_empty() {
                self.0.insert(subject.clone(), totals);
            }
            if !lines.is_empty() {
                sum.entry(subject).or_insert(lines);
            }
        }
        sum
    }

    pub fn retain(&mut self, exists: impl Fn(&Subject) -> bool) {
        self.0.retain(|subject, _| exists(subject));
    }
}

fn raise(totals: &mut Vec<Total>, new: Total) {
    match totals.iter_mut().find(|total| (total.node, total.field) == (new.node, new.field)) {
        Some(total) => total.value = total.value.max(new.value),
        None => totals.push(new),
    }
}

#[cfg(test)]
mod tests {
    use leveret_broker::registry::Counter;

    use super::*;

    #[test]
    fn a_count_outlasts_its_node_and_a_length_does_not() {
        let (mut remembered, fields) = (Remembered::default(), [Field::Count(Counter::Ack), Field::Ready]);
        for (values, expected) in
            [(&[1, 50][..], [51, 51]), (&[2], [52, 2]), (&[3, 40], [53, 43]), (&[4, 60], [64, 64])]
        {
            let share = |value| Share::from_iter([(Subject::Node, fields.map(|it| Line::still(it, value)).to_vec())]);
            let shares = (1..).zip(values).map(|(node, value)| (NodeId(node), share(*value))).collect();
            let sum = remembered.add_up(NodeId(1), vec![Subject::Node], shares);
            assert_eq!(sum[&Subject::Node], [0, 1].map(|at| Line::still(fields[at], expected[at])));
        }
    }
}
