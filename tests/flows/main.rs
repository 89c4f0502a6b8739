//! Flows, against real processes.

mod api;
mod around;
mod commands;
mod ctl;
mod endpoints;
mod engine;
mod failover;
mod files;
mod flows;
mod http;
mod listen;
mod provenance;
mod queues;
mod reference;
#[path = "../support/mod.rs"]
mod support;
mod tail;
mod transforms;
mod web;
