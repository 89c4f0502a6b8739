//! Data folders and backups that each release has written, which every later version must open.
//!
//! A fixture is never written again. It carries what its node answered before it stopped, so the checks here must hold
//! for all of them. docs/storage.md says how one is added.

mod answers;
mod api;
mod archive;
mod contents;
mod flows;
mod opening;
mod refusing;
#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, reason = "only its server is needed")]
#[path = "../flows/web.rs"]
mod web;
mod writing;
