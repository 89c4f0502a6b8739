//! Counts, rates and their history.
//!
//! Each node keeps a [`book`] of what happened on it, which the [`sampler`] feeds and the [`archive`] saves. A request
//! reads the books that it needs as [`figures`], and gives them RabbitMQ's [`shapes`].

mod archive;
mod archivist;
mod book;
mod figures;
mod peers;
mod ranges;
mod sampler;
mod series;
mod shapes;
mod subject;
mod totals;
mod trends;

pub use self::archivist::run_if_archivist;
pub use self::figures::{Figure, Figures, FiguresByNode, ShareWanted};
pub use self::ranges::Ranges;
pub use self::sampler::{TrendsWanted, save_history, start_sampling};
pub use self::shapes::{
    Churn, DELIVERIES, DataRates, ExchangeStats, LengthDetails, MessageStats, QueueStats, RETENTION, Retention,
    UsageDetails,
};
pub use self::subject::Subject;
pub use self::totals::Totals;
pub use self::trends::Trend;
