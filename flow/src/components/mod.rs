//! The components, each in a file of its own.

mod codec;
mod dedupe;

mod exec;
mod extract;
mod file_in;
mod file_out;
mod generate;
mod http;
mod http_headers;
mod json_transform;
mod listen;
mod log;
mod queue_in;
mod queue_out;
mod replace;
mod route;
mod set;
mod split;
mod tail;
mod throttle;
mod watchdog;

use crate::component::catalog::Kind;

/// In the order in which they are listed.
pub fn all() -> Vec<Kind> {
    vec![
        Kind::of::<generate::Generate>(),
        Kind::of::<log::Log>(),
        Kind::of::<queue_in::QueueIn>(),
        Kind::of::<queue_out::QueueOut>(),
        Kind::of::<tail::Tail>(),
        Kind::of::<file_in::FileIn>(),
        Kind::of::<file_out::FileOut>(),
        Kind::of::<http::Http>(),
        Kind::of::<listen::Listen>(),
        Kind::of::<exec::Exec>(),
        Kind::of::<set::Set>(),
        Kind::of::<extract::Extract>(),
        Kind::of::<replace::Replace>(),
        Kind::of::<json_transform::JsonTransform>(),
        Kind::of::<split::Split>(),
        Kind::of::<codec::Codec>(),
        Kind::of::<route::Route>(),
        Kind::of::<throttle::Throttle>(),
        Kind::of::<dedupe::Dedupe>(),
        Kind::of::<watchdog::Watchdog>(),
    ]
}
