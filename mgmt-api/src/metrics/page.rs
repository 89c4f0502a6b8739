//! Prometheus's text format, in the three views of RabbitMQ's plugin.

use std::fmt::{Display, Write};

pub enum View {
    /// Sums, and no name of any object.
    Aggregated,
    PerObject,
    /// Only these groups of metrics, and with any vhosts named, only their objects.
    Detailed {
        groups: Vec<String>,
        vhosts: Vec<String>,
    },
}

/// A name, its value for an object, and its help.
pub type Gauge<T> = (&'static str, fn(&T) -> u64, &'static str);

pub struct Page {
    view: View,
    text: String,
    /// Whether the present group is in the view.
    is_wanted: bool,
    /// Of the present metric.
    name: String,
}

/// As they stand in a line, or nothing.
#[derive(Clone, Default)]
pub struct Labels(String);

impl Labels {
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        pairs.iter().fold(Self::default(), |labels, (name, value)| labels.with(name, value))
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        Self(match self.0.strip_suffix('}') {
            Some(others) => format!("{others},{name}=\"{value}\"}}"),
            None => format!("{{{name}=\"{value}\"}}"),
        })
    }
}

impl Page {
    pub fn new(view: View) -> Self {
        Self { view, text: String::new(), is_wanted: true, name: String::new() }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn is_aggregated(&self) -> bool {
        matches!(self.view, View::Aggregated)
    }

    pub fn is_detailed(&self) -> bool {
        matches!(self.view, View::Detailed { .. })
    }

    pub fn shows_vhost(&self, name: &str) -> bool {
        !matches!(&self.view, View::Detailed { vhosts, .. } if !vhosts.is_empty() && !vhosts.iter().any(|it| it == name))
    }

    /// Begins what RabbitMQ calls a family, and returns whether it is shown.
    pub fn group(&mut self, name: &str) -> bool {
        self.is_wanted = !matches!(&self.view, View::Detailed { groups, .. } if !groups.iter().any(|it| it == name));
        self.is_wanted
    }

    /// Begins a metric under the name that it has in this view.
    pub fn metric(&mut self, name: &str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.metric_of_kind(&self.name_in_view(name), kind, help)
    }

    pub fn name_in_view(&self, name: &str) -> String {
        if self.is_detailed() { name.replacen('_', "_detailed_", 1) } else { name.to_owned() }
    }

    pub fn metric_of_kind(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        name.clone_into(&mut self.name);
        self.write(format_args!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        self
    }

    pub fn value(&mut self, value: impl Display) {
        self.sample(&Labels::default(), value);
    }

    pub fn sample(&mut self, labels: &Labels, value: impl Display) {
        self.part("", labels, value);
    }

    /// Of a histogram.
    pub fn part(&mut self, suffix: &str, labels: &Labels, value: impl Display) {
        let name = std::mem::take(&mut self.name);
        self.write(format_args!("{name}{suffix}{} {value}\n", labels.0));
        self.name = name;
    }

    /// A sample for each object, or their sum.
    pub fn each<T>(&mut self, objects: &[(Labels, T)], value: impl Fn(&T) -> u64) {
        if self.is_aggregated() {
            self.value(objects.iter().map(|(_, object)| value(object)).sum::<u64>());
        } else if self.is_wanted {
            objects.iter().for_each(|(labels, object)| self.sample(labels, value(object)));
        }
    }

    pub fn gauges<T>(&mut self, gauges: &[Gauge<T>], objects: &[(Labels, &T)]) {
        gauges.iter().for_each(|(name, value, help)| self.metric(name, help).each(objects, |object| value(object)));
    }

    fn write(&mut self, text: std::fmt::Arguments) {
        if self.is_wanted {
            self.text.write_fmt(text).expect("a string has room");
        }
    }
}
