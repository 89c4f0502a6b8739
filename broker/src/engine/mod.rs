//! The node's queues, handles and metadata as one synchronous machine without I/O.

pub mod api;
