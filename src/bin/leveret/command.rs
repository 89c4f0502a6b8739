//! The command line and the environment. Most flags and variables stand for a key of the configuration file.

use std::env;
use std::path::PathBuf;

use clap::{Arg, ArgAction, value_parser};

use crate::config::Entry;
use crate::trial::Member;

const ABOUT: &str = "An AMQP 0-9-1 message broker. It runs in the foreground until SIGTERM or Ctrl-C.";
const AFTER_HELP: &str = "A flag beats its variable, which beats the configuration file.\n\
    LEVERET_HOME is the folder for the cookie and the nodes' data. LEVERET_COOKIE replaces the cookie.\n\
    Control a running node with leveretctl.";

/// The flag, the name of its value, its key, and its help. Its variable is `LEVERET_` and the flag in capitals.
#[rustfmt::skip]
const FLAGS: [(&str, &str, &str, &str); 11] = [
    ("node", "NAME", "node", "The node's name, which also names its data folder [default: leveret]"),
    ("bind", "ADDR", "bind", "The IP address to listen on; 0.0.0.0 for all [default: 127.0.0.1]"),
    ("advertise", "HOST", "advertise", "The host by which other nodes reach this one [default: ADDR, or the machine's]"),
    ("port", "P", "port", "The AMQP port [default: 5672]"),
    ("http-port", "PORT", "management.tcp.port", "The port of the HTTP API [default: P+10000]"),
    ("cluster-port", "PORT", "cluster.tcp.port", "The port for other nodes and leveretctl [default: P+20000]"),
    ("data-dir", "DIR", "data_dir", "The node's data folder [default: $LEVERET_HOME/nodes/NAME]"),
    ("pid-file", "FILE", "pid_file", "A file that holds the process id while the node runs"),
    ("log-level", "LEVEL", "log.level", "debug, info, warning, error or none [default: info]"),
    ("log-format", "FORMAT", "log.formatter", "plaintext or json [default: plaintext]"),
    ("log-dir", "DIR", "log.dir", "Log to rotated files in this folder too [with --detach: $LEVERET_HOME/logs]"),
];

/// Those without a flag, or of RabbitMQ, with their keys. A later one wins.
const VARIABLES: [(&str, &str); 11] = [
    ("RABBITMQ_NODENAME", "node"),
    ("RABBITMQ_NODE_PORT", "port"),
    ("RABBITMQ_MNESIA_DIR", "data_dir"),
    ("RABBITMQ_LOG_BASE", "log.dir"),
    ("RABBITMQ_PID_FILE", "pid_file"),
    ("RABBITMQ_DEFAULT_USER", "default_user"),
    ("RABBITMQ_DEFAULT_PASS", "default_pass"),
    ("RABBITMQ_DEFAULT_VHOST", "default_vhost"),
    ("LEVERET_DEFAULT_USER", "default_user"),
    ("LEVERET_DEFAULT_PASS", "default_pass"),
    ("LEVERET_DEFAULT_VHOST", "default_vhost"),
];
/// The home reads it.
const COOKIE_VARIABLE: &str = "RABBITMQ_ERLANG_COOKIE";

pub struct Command {
    pub mode: Mode,
    pub config: Option<PathBuf>,
    /// The weakest first.
    pub overrides: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Foreground,
    /// Start a process that is [`Self::Detached`].
    Detach,
    Detached,
    /// Start this many processes that are each a [`Self::TrialMember`].
    Trial(u16),
    TrialMember(Member),
    Check,
    Salvage,
}

impl Command {
    /// Exits after the help, or a mistake in the flags.
    pub fn parse() -> Self {
        let matches = grammar().get_matches();
        let tool = matches.subcommand_name();
        let mode = match (matches.get_one("trial-member"), matches.get_one("nodes")) {
            _ if tool == Some("check") => Mode::Check,
            _ if tool == Some("salvage") => Mode::Salvage,
            (Some(&member), _) => Mode::TrialMember(member),
            (None, Some(&count)) => Mode::Trial(count),
            _ if matches.get_flag("is-detached") => Mode::Detached,
            _ if matches.get_flag("detach") => Mode::Detach,
            _ => Mode::Foreground,
        };
        let own = FLAGS.map(|(flag, _, key, _)| (variable_of(flag), key));
        let variables = VARIABLES.map(|(name, key)| (name.to_owned(), key)).into_iter().chain(own);
        let variables = variables.filter_map(|(name, key)| {
            // Compose files and shell scripts leave unset variables empty.
            let value = env::var_os(&name).filter(|value| !value.is_empty())?;
            Some(Entry::named(name, key, &value.to_string_lossy()))
        });
        let flags = FLAGS.into_iter().filter_map(|(flag, _, key, _)| {
            matches.get_one::<String>(flag).map(|value| Entry::named(format!("--{flag}"), key, value))
        });
        let config = matches.get_one("config").cloned();
        Self { mode, config, overrides: variables.chain(flags).collect() }
    }
}

/// The names of the `RABBITMQ_*` variables that are set and mean nothing here.
pub fn idle_variables() -> Vec<String> {
    let is_honoured = |name: &str| name == COOKIE_VARIABLE || VARIABLES.iter().any(|(known, _)| *known == name);
    let names = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let mut idle: Vec<_> = names.filter(|name| name.starts_with("RABBITMQ_") && !is_honoured(name)).collect();
    idle.sort();
    idle
}

fn variable_of(flag: &str) -> String {
    format!("LEVERET_{}", flag.to_uppercase().replace('-', "_"))
}

pub fn grammar() -> clap::Command {
    let flag = |name: &'static str| Arg::new(name).long(name);
    let settings = FLAGS.map(|(name, value, _, help)| {
        flag(name).global(true).value_name(value).help(format!("{help} [env: {}]", variable_of(name)))
    });
    let others = [
        flag("config")
            .global(true)
            .env("LEVERET_CONFIG")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("A file in the form of rabbitmq.conf, or a folder of *.conf files"),
        flag("detach")
            .action(ArgAction::SetTrue)
            .conflicts_with("nodes")
            .help("Run in the background with log files, and return once the node serves"),
        flag("nodes")
            .env("LEVERET_NODES")
            .value_name("N")
            .value_parser(value_parser!(u16).range(1..=32))
            .help("Try a cluster: run node1 to nodeN on consecutive ports, joined together"),
        flag("is-detached").action(ArgAction::SetTrue).hide(true),
        flag("trial-member").value_parser(value_parser!(Member)).hide(true),
    ];
    let tools = [
        clap::Command::new("check").about("Read all the files of a node that is not running, and report any damage"),
        clap::Command::new("salvage")
            .about("Make a node that is not running a cluster of its own, with all that can be read"),
    ];
    let command = clap::Command::new("leveret").version(env!("CARGO_PKG_VERSION")).args_override_self(true);
    command
        .about(ABOUT)
        .after_help(AFTER_HELP)
        .args(settings)
        .args(others)
        .subcommands(tools)
        .disable_help_subcommand(true)
}
