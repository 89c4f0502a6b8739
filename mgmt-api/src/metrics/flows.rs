//! The metrics of the flows' components on this node, and of the held failures in the queues that it leads.

use foldhash::HashMap;
use leveret_flow::document::names;
use leveret_flow::{EXPIRY, Phase, Report};

use super::Scrape;
use super::objects::labels;
use super::page::{Gauge, Page};
use crate::flows::{failed, obstacle};
use crate::survey::messages;

const COMPONENTS: [Gauge<Report>; 8] = [
    ("leveret_flow_components_running", |it| (it.phase == Phase::Running).into(), "Components that run here"),
    ("leveret_flow_components_obstructed", |it| obstacle(it).is_some().into(), "Components that wait to try again"),
    ("leveret_flow_components_paused", |it| it.is_paused.into(), "Components held up by back pressure or an alarm"),
    ("leveret_flow_messages_in_total", |it| it.counts.messages_in, "Messages taken from connections"),
    ("leveret_flow_in_bytes_total", |it| it.counts.bytes_in, "The size of their bodies"),
    ("leveret_flow_messages_out_total", |it| it.counts.messages_out, "Messages passed on, or sent to the outside"),
    ("leveret_flow_out_bytes_total", |it| it.counts.bytes_out, "The size of their bodies"),
    ("leveret_flow_messages_failed_total", |it| failed(&it.counts), "Messages sent to the output failure"),
];

impl Scrape {
    pub(super) fn write_flows(&self, page: &mut Page) {
        if !page.group("flow_metrics") {
            return;
        }
        let of = |vhost: &str, flow: &str, component: &str| {
            labels(page, &[("vhost", vhost), ("flow", flow), ("component", component)])
        };
        let reports = leveret_flow::reports(|vhost, _| page.shows_vhost(vhost));
        let components = reports.iter().filter(|report| &*report.component != EXPIRY);
        let components = Vec::from_iter(components.map(|it| (of(&it.vhost, &it.flow, &it.component), it)));

        let led = HashMap::from_iter(self.led.iter().map(|(queue, status)| (queue.id, status)));
        let mut held = Vec::new();
        for flow in self.flows.iter().filter(|flow| page.shows_vhost(&flow.vhost)) {
            held.extend(flow.document.components.keys().filter_map(|name| {
                let queue = self.topology.queue(&flow.vhost, &names::failures(&flow.name, name))?;
                Some((of(&flow.vhost, &flow.name, name), messages(led.get(&queue.id)?)))
            }));
        }
        page.gauges(&COMPONENTS, &components);
        page.metric("leveret_flow_held_failures", "Messages that failed, and wait since that output is not connected")
            .each(&held, |messages| *messages);
    }
}
