//! The configuration file, from its bytes to the node's settings.

use std::collections::BTreeSet;
use std::fs;

use crate::command::{Command, Mode};
use crate::config::Config;
use crate::{PATTERN_MEMORY, Target};

pub const TARGET: Target = Target { name: "config", seeds, check, fixed_memory: PATTERN_MEMORY };

const MANUAL: &str = include_str!("../../../docs/configuration.md");
const PASSWORD: &str = "correct-horse";

fn check(input: &[u8]) -> bool {
    // Without slashes, a path in the file reaches no further than `..`, which is ours too.
    let confined: Vec<u8> = input.iter().map(|&byte| if byte == b'/' { b'_' } else { byte }).collect();
    let outer = tempfile::tempdir().unwrap();
    let file = outer.path().join("inner/leveret.conf");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, [&confined, format!("\ndefault_pass = {PASSWORD}").as_bytes()].concat()).unwrap();

    let outcome = Config::read(Command { mode: Mode::Foreground, config: Some(file), overrides: Vec::new() });
    let shown = match &outcome {
        Ok(config) => format!("{:?} {:?}", config.effective, config.remarks),
        Err(error) => format!("{error:#}"),
    };
    assert!(!shown.contains(PASSWORD) || String::from_utf8_lossy(input).contains(PASSWORD), "{shown}");

    let Ok(Config { settings, .. }) = outcome else { return false };
    let mut taken = BTreeSet::from([settings.cluster_address]);
    for port in &settings.ports {
        assert!(port.address.port() > 0 && taken.insert(port.address), "{port} cannot be listened on");
    }
    true
}

/// The manual's examples, and each key that it names with a value that the key takes.
fn seeds() -> Vec<Vec<u8>> {
    const VALUES: [&str; 12] =
        ["5000", "true", "0.5", "1GiB", "::1", "debug", "json", "$W0D23", "PLAIN", "a@b", "classic", "none"];
    let examples = MANUAL.split("```ini").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0.to_owned()));
    let is_key = |word: &&str| word.chars().all(|it| it.is_ascii_alphanumeric() || "._".contains(it));
    let keys: BTreeSet<_> = MANUAL.split('`').filter(is_key).collect();
    let lines = keys
        .into_iter()
        .filter_map(|key| VALUES.iter().map(|value| format!("{key} = {value}\n")).find(|line| check(line.as_bytes())));
    let secure = "listeners.ssl.default = 5671\nssl_options.certfile = leveret.conf\nssl_options.keyfile = \"$(KEY)\"\n\
        ssl_options.versions.1 = tlsv1.3\nssl_options.ciphers.1 = TLS_AES_128_GCM_SHA256\n";
    let ports = "listeners.tcp.a = 0.0.0.0:7000\nlisteners.tcp.b = :::7000\nmanagement.tcp.port = 7001\n";
    let others = [secure, &secure.replace("$(KEY)", "key"), ports, "include *.extra # more\r\n"].map(str::to_owned);
    examples.chain(lines).chain(others).map(String::into_bytes).collect()
}
