//! The result of a run, as a table or as JSON, and the verdict on it.

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use indicatif::HumanCount;
use serde::Serialize;

use super::driver::Outcome;
use super::ledger::Counts;
use super::meter::Percentiles;

#[derive(Serialize)]
pub struct Report {
    workload: Option<String>,
    /// The exchange's name, and the start of each queue's.
    declared_as: String,
    seconds: f64,
    publishes_per_second: u64,
    confirms_per_second: u64,
    deliveries_per_second: u64,
    latency_us: Option<Percentiles>,
    send_delay_us: Option<Percentiles>,
    longest_confirm_pause_ms: Option<f64>,
    longest_delivery_pause_ms: Option<f64>,
    /// With the warm-up and the final drain.
    totals: Counts,
    /// `None` when the run was cut short.
    missing: Option<u64>,
    pub failures: Vec<String>,
}

impl Report {
    pub fn new(workload: Option<String>, declared_as: &str, outcome: Outcome) -> Self {
        let Outcome { measured: (start, end), totals, meter, missing } = outcome;
        let seconds = end.seconds_since(&start);
        let rate =
            |count: fn(Counts) -> u64| ((count(end.counts) - count(start.counts)) as f64 / seconds).round() as u64;
        Self {
            workload,
            declared_as: declared_as.to_owned(),
            seconds,
            publishes_per_second: rate(|counts| counts.published),
            confirms_per_second: rate(|counts| counts.confirmed),
            deliveries_per_second: rate(|counts| counts.delivered),
            latency_us: meter.latency.percentiles(),
            send_delay_us: meter.send_delay.percentiles(),
            longest_confirm_pause_ms: meter.confirm_pauses.longest_ms(),
            longest_delivery_pause_ms: meter.delivery_pauses.longest_ms(),
            totals,
            failures: failures(totals, &missing),
            missing: missing.ok(),
        }
    }

    pub fn to_table(&self) -> String {
        let count = |number| Some(HumanCount(number).to_string());
        let flow =
            |rate, total| (total > 0).then(|| format!("{} a second; {} in all", HumanCount(rate), HumanCount(total)));
        let pause = |ms: Option<f64>| ms.map(|ms| format!("{ms:.1} ms"));
        let totals = self.totals;
        let (flagged, unflagged) = (HumanCount(totals.redelivered_duplicates), HumanCount(totals.unflagged_duplicates));
        let rows = [
            ("Workload", self.workload.clone()),
            ("Queues", Some(format!("{}.*", self.declared_as))),
            ("Measured for", Some(format!("{:.2} s", self.seconds))),
            ("Published", flow(self.publishes_per_second, totals.published)),
            ("Confirmed", flow(self.confirms_per_second, totals.confirmed)),
            ("Delivered", flow(self.deliveries_per_second, totals.delivered)),
            ("Latency", self.latency_us.as_ref().map(spread)),
            ("Of which before sending", self.send_delay_us.as_ref().map(spread)),
            ("Longest pause in confirms", pause(self.longest_confirm_pause_ms)),
            ("Longest pause in deliveries", pause(self.longest_delivery_pause_ms)),
            ("Missing", self.missing.map_or(Some("unknown".to_owned()), count)),
            ("Out of order", count(totals.out_of_order)),
            ("Duplicates", Some(format!("{flagged} marked redelivered; {unflagged} unmarked"))),
            ("Damaged", count(totals.damaged)),
            ("Nacked", count(totals.nacked)),
            ("Checks", Some(if self.failures.is_empty() { "passed" } else { "FAILED" }.to_owned())),
        ];
        let mut table = Table::new();
        table.load_style(NOTHING);
        table.add_rows(rows.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?])));
        table.trim_fmt()
    }
}

fn spread(Percentiles { p50, p90, p99, p999, max }: &Percentiles) -> String {
    let time = |micros: f64| if micros < 1e3 { format!("{micros:.0} µs") } else { format!("{:.1} ms", micros / 1e3) };
    let points = [("p50", p50), ("p90", p90), ("p99", p99), ("p99.9", p999), ("max", max)];
    points.map(|(name, &micros)| format!("{name} {}", time(micros))).join("; ")
}

fn failures(totals: Counts, missing: &anyhow::Result<u64>) -> Vec<String> {
    let lost = if totals.confirmed > 0 { "confirmed but missing" } else { "sent but missing" };
    let faults = [
        (missing.as_ref().copied().unwrap_or_default(), lost),
        (totals.out_of_order, "out of order"),
        (totals.unflagged_duplicates, "delivered again without the redelivered flag"),
        (totals.damaged, "damaged"),
        (totals.nacked, "nacked"),
    ];
    let counted = faults.into_iter().filter(|&(count, _)| count > 0).map(|(count, fault)| format!("{count} {fault}"));
    missing.as_ref().err().map(|error| format!("{error:#}")).into_iter().chain(counted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fault_but_a_flagged_duplicate_fails_the_run() {
        let sound = Counts { confirmed: 9, redelivered_duplicates: 9, ..Counts::default() };
        assert!(failures(sound, &Ok(0)).is_empty());
        assert_eq!(failures(sound, &Err(anyhow::anyhow!("stalled"))), ["stalled"]);
        let faulty = Counts { out_of_order: 2, unflagged_duplicates: 3, damaged: 4, nacked: 5, ..sound };
        assert_eq!(
            failures(faulty, &Ok(1)).join("; "),
            "1 confirmed but missing; 2 out of order; 3 delivered again without the redelivered flag; 4 damaged; 5 nacked"
        );
    }
}
