//! What a node needs of the program that runs it.

use std::path::PathBuf;
use std::pin::Pin;

use crate::Broker;

pub type Import = Pin<Box<dyn Future<Output = Result<(), String>> + Send>>;

pub trait Process: Send + Sync {
    fn facts(&self) -> Facts;

    /// All that is in effect, in order of key, with secrets masked.
    fn configuration(&self) -> Vec<Setting>;

    /// The error says which levels there are.
    fn set_log_level(&self, level: &str) -> Result<(), String>;

    /// False if there is no log file.
    fn rotate_log(&self) -> bool;

    /// Stops the node and ends the process, as SIGTERM does.
    fn exit(&self);

    /// Defines all that a JSON document lists, or nothing.
    fn import(&self, broker: Broker, document: Vec<u8>) -> Import;
}

pub struct Facts {
    pub config_files: Vec<PathBuf>,
    pub log_files: Vec<PathBuf>,
    pub log_level: &'static str,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub value: String,
    /// A flag, a variable, a line of a file, or `default`.
    pub source: String,
}
