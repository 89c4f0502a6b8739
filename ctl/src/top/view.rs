//! Which list is shown, with which columns and in which order.

use hyper::Method;

use crate::client::Call;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    Count,
    Bytes,
    /// The title, if the field is true.
    Flag,
}

/// A title, a field of the API, and how to show it.
pub type Column = (&'static str, &'static str, Form);

pub const NODES: &[Column] = &[
    ("node", "name", Form::Text),
    ("running", "running", Form::Text),
    ("memory", "mem_used", Form::Bytes),
    ("limit", "mem_limit", Form::Bytes),
    ("disk free", "disk_free", Form::Bytes),
    ("files", "fd_used", Form::Count),
    ("memory alarm", "mem_alarm", Form::Flag),
    ("disk alarm", "disk_free_alarm", Form::Flag),
];

const QUEUES: &[Column] = &[
    ("queue", "name", Form::Text),
    ("ready", "messages_ready", Form::Count),
    ("unacked", "messages_unacknowledged", Form::Count),
    ("in/s", "message_stats.publish_details.rate", Form::Count),
    ("out/s", "message_stats.deliver_get_details.rate", Form::Count),
    ("consumers", "consumers", Form::Count),
    ("state", "state", Form::Text),
    ("vhost", "vhost", Form::Text),
    ("node", "node", Form::Text),
];

const CONNECTIONS: &[Column] = &[
    ("connection", "name", Form::Text),
    ("in/s", "recv_oct_details.rate", Form::Bytes),
    ("out/s", "send_oct_details.rate", Form::Bytes),
    ("channels", "channels", Form::Count),
    ("state", "state", Form::Text),
    ("user", "user", Form::Text),
    ("client", "user_provided_name", Form::Text),
    ("vhost", "vhost", Form::Text),
];

#[derive(Clone, Copy)]
pub struct View {
    shows_connections: bool,
    /// The index of a column.
    pub order: usize,
    is_reversed: bool,
}

#[derive(Clone, Copy)]
pub enum Change {
    OtherList,
    NextColumn,
    PreviousColumn,
    Reverse,
}

pub fn fields(columns: &[Column]) -> String {
    columns.iter().map(|(_, field, _)| *field).collect::<Vec<_>>().join(",")
}

impl View {
    pub fn new(shows_connections: bool) -> Self {
        Self { shows_connections, order: 1, is_reversed: false }
    }

    pub fn collection(self) -> &'static str {
        if self.shows_connections { "connections" } else { "queues" }
    }

    pub fn columns(self) -> &'static [Column] {
        if self.shows_connections { CONNECTIONS } else { QUEUES }
    }

    /// Numbers fall and texts rise, unless reversed.
    pub fn is_falling(self) -> bool {
        (self.columns()[self.order].2 == Form::Text) == self.is_reversed
    }

    pub fn after(self, change: Change) -> Self {
        let count = self.columns().len();
        let moved = |steps| Self { order: (self.order + steps) % count, is_reversed: false, ..self };
        match change {
            Change::OtherList => Self::new(!self.shows_connections),
            Change::NextColumn => moved(1),
            Change::PreviousColumn => moved(count - 1),
            Change::Reverse => Self { is_reversed: !self.is_reversed, ..self },
        }
    }

    /// Of all vhosts, unless one is given.
    pub fn first_page(self, vhost: Option<&str>, rows: usize) -> Call {
        let path = match vhost {
            None => vec![self.collection()],
            Some(vhost) if self.shows_connections => vec!["vhosts", vhost, "connections"],
            Some(vhost) => vec!["queues", vhost],
        };
        let call = Call::new(Method::GET, &path).query("page", 1).query("page_size", rows);
        let call = call.query("sort", self.columns()[self.order].1).query("sort_reverse", self.is_falling());
        call.query("columns", fields(self.columns()))
    }
}
