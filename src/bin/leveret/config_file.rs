//! The configuration file: `key = value` lines in the style of rabbitmq.conf.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use crate::options::{Options, parse_bind, parse_host, parse_node, parse_port};

const KEYS: &str = "node, bind, advertise, data_dir, listeners.tcp.default, management.tcp.port, cluster.tcp.port";

pub fn read(path: &Path) -> anyhow::Result<Options> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    let mut options = parse(&text).with_context(|| path.display().to_string())?;
    // A service's working directory is anyone's guess.
    options.data_dir = options.data_dir.map(|dir| path.parent().unwrap_or(path).join(dir));
    Ok(options)
}

fn parse(text: &str) -> anyhow::Result<Options> {
    let mut options = Options::default();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let line = line.trim();
        ensure!(!line.contains('\r'), "line {number} has a bare CR in it; lines must end with LF or CRLF");
        if !line.is_empty() && !line.starts_with('#') {
            apply(line, &mut options).with_context(|| format!("line {number} ({line:?})"))?;
        }
    }
    Ok(options)
}

fn apply(line: &str, options: &mut Options) -> anyhow::Result<()> {
    let (key, value) = line.split_once('=').context("expected `key = value`")?;
    let value = bare(value.trim())?;
    match key.trim() {
        "node" => set(&mut options.node, parse_node(value)?),
        "bind" => set(&mut options.bind, parse_bind(value)?),
        "advertise" => set(&mut options.advertise, parse_host(value)?),
        "data_dir" => set(&mut options.data_dir, value.into()),
        "management.tcp.port" => set(&mut options.http_port, parse_port(value)?),
        "cluster.tcp.port" => set(&mut options.cluster_port, parse_port(value)?),
        // RabbitMQ lets the user name each listener, and give it a port or an address with a port.
        key if key.starts_with("listeners.tcp.") => match value.rsplit_once(':') {
            Some((ip, port)) => set(&mut options.bind, parse_bind(ip)?).and(set(&mut options.port, parse_port(port)?)),
            None => set(&mut options.port, parse_port(value)?),
        },
        _ => bail!("Leveret has no such setting; it knows {KEYS}"),
    }
}

/// The value without its quotes, and without a comment after it.
fn bare(value: &str) -> anyhow::Result<&str> {
    let bare = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (inside, after) = value[1..].split_once(quote).context("the quote is not closed")?;
            ensure!(after.is_empty() || after.trim_start().starts_with('#'), "text follows the closing quote");
            inside
        }
        _ => value.split('#').next().unwrap_or_default().trim_end(),
    };
    ensure!(!bare.is_empty(), "the value is missing");
    Ok(bare)
}

fn set<T: PartialEq>(setting: &mut Option<T>, value: T) -> anyhow::Result<()> {
    ensure!(setting.as_ref().is_none_or(|earlier| *earlier == value), "an earlier line gives this another value");
    *setting = Some(value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_windows_with_comments_and_quotes_is_read() {
        let text = "\u{feff}# ours\r\n\r\nnode=mq1\r\n\tlisteners.tcp.1 = :::5673 # all\r\ndata_dir = '/srv/a #1'\r\n";
        let expected = Options {
            node: "mq1".parse().ok(),
            bind: "::".parse().ok(),
            port: Some(5673),
            data_dir: Some("/srv/a #1".into()),
            ..Options::default()
        };
        assert_eq!(parse(text).unwrap(), expected);
    }

    #[test]
    fn a_mistake_names_its_line_and_its_cause() {
        for (line, cause) in [
            ("listeners.ssl.default = 5671", "no such setting"),
            ("management.tcp.port = 0", "1 to 65535"),
            ("listeners.tcp.other = 5673", "an earlier line"),
            ("bind 0.0.0.0", "key = value"),
            ("# a comment\rnode = hidden", "bare CR"),
            ("advertise = mq1:25672", "without a port"),
            ("data_dir = # none", "missing"),
            ("data_dir = \"/srv", "not closed"),
        ] {
            let error = format!("{:#}", parse(&format!("listeners.tcp.default = 5672\n{line}")).unwrap_err());
            assert!(error.starts_with("line 2 ") && error.contains(cause), "{error}");
        }
    }
}
