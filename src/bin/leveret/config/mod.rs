//! The configuration file: `key = value` lines in the style of rabbitmq.conf.
//!
//! Whatever cannot be honoured stops the start, and the error names its line.

mod line;
mod login;
mod tls;

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use leveret_broker::node::{Settings, TlsListener, Watermark};

use self::line::{Given, Line, needs, set};
use self::login::LoginOptions;
use self::tls::TlsOptions;
use crate::options::{Options, parse_bind, parse_host, parse_listener, parse_node, parse_port};

const KEYS: &str = "node, bind, advertise, data_dir, listeners.tcp.default, listeners.ssl.default, \
    management.tcp.port, cluster.tcp.port, ssl_options.*, auth_mechanisms.N, ssl_cert_login_from, proxy_protocol, \
    vm_memory_high_watermark.relative and .absolute";

#[derive(Debug, Default)]
pub struct ConfigFile {
    path: PathBuf,
    /// What flags can give too.
    pub options: Options,
    /// The first line that gives anything else.
    beyond_options: Option<Line>,
    serves_plain: Given<bool>,
    tls_listener: Given<(Option<IpAddr>, u16)>,
    tls: TlsOptions,
    login: LoginOptions,
    proxy_protocol: Option<bool>,
    relative_watermark: Option<Watermark>,
    absolute_watermark: Option<Watermark>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        Self::parse(path, &text).with_context(|| path.display().to_string())
    }

    /// Adds what only the file can give. It reads the certificates.
    pub fn complete(&self, mut settings: Settings) -> anyhow::Result<Settings> {
        self.configure(&mut settings).with_context(|| self.path.display().to_string())?;
        Ok(settings)
    }

    /// The nodes of a trial cluster are set up by flags.
    pub fn check_fits_a_trial(&self) -> anyhow::Result<()> {
        needs(self.beyond_options.as_ref(), false, "a node that is started on its own, without --nodes")
            .with_context(|| self.path.display().to_string())
    }

    fn parse(path: &Path, text: &str) -> anyhow::Result<Self> {
        let mut file = Self { path: path.to_owned(), ..Self::default() };
        // A service's working directory is anyone's guess.
        let folder = path.parent().unwrap_or(path);
        for line in Line::split(text) {
            let line = line?;
            file.apply(&line, folder).with_context(|| line.to_string())?;
        }
        Ok(file)
    }

    fn apply(&mut self, line: &Line, folder: &Path) -> anyhow::Result<()> {
        let (options, value) = (&mut self.options, &line.value);
        match &line.key[..] {
            "node" => set(&mut options.node, parse_node(value)?),
            "bind" => set(&mut options.bind, parse_bind(value)?),
            "advertise" => set(&mut options.advertise, parse_host(value)?),
            "data_dir" => set(&mut options.data_dir, folder.join(value)),
            "management.tcp.port" => set(&mut options.http_port, parse_port(value)?),
            "cluster.tcp.port" => set(&mut options.cluster_port, parse_port(value)?),
            // RabbitMQ lets the user name each listener.
            key if key.starts_with("listeners.tcp.") => {
                let (ip, port) = parse_listener(value)?;
                self.serves_plain.set(true, line)?;
                ip.map_or(Ok(()), |ip| set(&mut options.bind, ip)).and(set(&mut options.port, port))
            }
            _ => {
                self.beyond_options.get_or_insert_with(|| line.clone());
                self.apply_beyond_options(line, folder)
            }
        }
    }

    fn apply_beyond_options(&mut self, line: &Line, folder: &Path) -> anyhow::Result<()> {
        let watermark = |parse: fn(&str) -> Result<Watermark, leveret_broker::Error>| {
            parse(&line.value).map_err(|error| anyhow::Error::msg(error.text))
        };
        match line.key.split_once('.').unwrap_or((&line.key, "")) {
            ("listeners", "tcp") => self.serves_plain.set(line.choose(&[("none", false)])?, line),
            ("listeners", name) if name.starts_with("ssl.") => {
                self.tls_listener.set(parse_listener(&line.value)?, line)
            }
            ("ssl_options", option) => self.tls.apply(option, line, folder),
            ("auth_mechanisms", rank) => self.login.add_mechanism(rank, line),
            ("ssl_cert_login_from", "") => self.login.set_source(line),
            ("ssl_cert_login_san_type", "") => self.login.set_name_type(line),
            ("ssl_cert_login_san_index", "") => self.login.set_name_index(line),
            ("proxy_protocol", "") => set(&mut self.proxy_protocol, line.flag()?),
            ("vm_memory_high_watermark", "relative") => {
                set(&mut self.relative_watermark, watermark(Watermark::relative)?)
            }
            ("vm_memory_high_watermark", "absolute") => {
                set(&mut self.absolute_watermark, watermark(Watermark::absolute)?)
            }
            _ => bail!("Leveret has no such setting; it knows {KEYS}"),
        }
    }

    fn configure(&self, settings: &mut Settings) -> anyhow::Result<()> {
        let needs_tls = self.serves_plain.is(false).or(self.tls.first_line.as_ref());
        needs(needs_tls, self.tls_listener.line().is_some(), "listeners.ssl.default")?;
        self.login.configure(&mut settings.admission, self.tls.verifies_clients())?;
        settings.admission.proxy_protocol = self.proxy_protocol.unwrap_or(false);
        settings.watermark = self.absolute_watermark.or(self.relative_watermark).unwrap_or_default();
        settings.serves_plain = self.serves_plain.value().unwrap_or(true);
        if let Some(((ip, port), line)) = self.tls_listener.value().zip(self.tls_listener.line()) {
            let is_free = settings.listeners().iter().all(|other| other.address.port() != port);
            needs(Some(line), is_free, "a port of its own")?;
            let address = SocketAddr::new(ip.unwrap_or(settings.bind), port);
            settings.tls = Some(TlsListener { address, tls: self.tls.load(line)? });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> anyhow::Result<ConfigFile> {
        ConfigFile::parse(Path::new("leveret.conf"), text)
    }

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
        assert_eq!(parse(text).unwrap().options, expected);
    }

    #[test]
    fn a_mistake_names_its_line_and_its_cause() {
        for (line, cause) in [
            ("management.ssl.port = 15671", "no such setting"),
            ("management.tcp.port = 0", "1 to 65535"),
            ("listeners.tcp.other = 5673", "an earlier line"),
            ("listeners.tcp = none", "an earlier line"),
            ("bind 0.0.0.0", "key = value"),
            ("# a comment\rnode = hidden", "bare CR"),
            ("advertise = mq1:25672", "without a port"),
            ("data_dir = # none", "missing"),
            ("data_dir = \"/srv", "not closed"),
            ("ssl_options.crl_check = true", "cannot honour"),
            ("ssl_options.password = hunter2", "without a password"),
            ("ssl_options.versions.1 = tlsv1.1", "tlsv1.3 or tlsv1.2"),
            ("auth_mechanisms.1 = ANONYMOUS", "PLAIN or AMQPLAIN or EXTERNAL"),
            ("proxy_protocol = yes", "true or false"),
            ("vm_memory_high_watermark.relative = 40", "from 0 to 1"),
        ] {
            let error = format!("{:#}", parse(&format!("listeners.tcp.default = 5672\n{line}")).unwrap_err());
            assert!(error.starts_with("line 2") && error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
