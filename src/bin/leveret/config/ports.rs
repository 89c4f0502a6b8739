//! The keys that say where the node listens.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, anyhow, ensure};
use leveret_broker::node::{Port, Service};

use super::entry::{Entry, needs};
use super::sheet::Sheet;
use super::tls::TlsOptions;
use super::values::{self, choice};
use crate::command::Mode;

const AMQP_PORT: u16 = 5672;
const HTTPS_PORT: u16 = 15_671;
const METRICS_PORT: u16 = 15_692;
const SECURE_METRICS_PORT: u16 = 15_691;
const HTTP_OFFSET: u16 = 10_000;
const CLUSTER_OFFSET: u16 = 20_000;

const HEADERS: [(&str, &str); 5] = [
    ("management.hsts.policy", "strict-transport-security"),
    ("management.csp.policy", "content-security-policy"),
    ("management.headers.content_type_options", "x-content-type-options"),
    ("management.headers.frame_options", "x-frame-options"),
    ("management.headers.xss_protection", "x-xss-protection"),
];

/// Its address, if it names one, its port, and its entry, unless it is the default.
type Listener = (Option<IpAddr>, u16, Option<Entry>);

pub struct Ports {
    pub cluster_address: SocketAddr,
    pub ports: Vec<Port>,
    /// Whether AMQP clients are asked for certificates.
    pub verifies_clients: bool,
}

/// The ports so far, each with the entry that asked for it, if any did.
struct Plan {
    /// For the ports that name no address.
    bind: IpAddr,
    /// The first plain AMQP port, from which others follow.
    base: u16,
    ports: Vec<(Port, Option<Entry>)>,
}

pub fn read(sheet: &mut Sheet, mode: Mode) -> Result<Ports> {
    let closed = sheet.take("listeners.tcp");
    let mut plan = Plan::for_plain_amqp(sheet, closed.as_ref())?;
    let verifies_clients = plan.add_secure_amqp(sheet, closed.as_ref())?;
    plan.add_http(sheet)?;
    plan.add_metrics(sheet, mode)?;

    let ip = sheet.get("distribution.listener.interface", values::ip)?.unwrap_or(plan.bind);
    let number = sheet.take_first(&["cluster.tcp.port", "distribution.listener.port_range.min"]);
    let cluster_address = SocketAddr::new(ip, plan.port_or_offset(number.as_ref(), CLUSTER_OFFSET, "--cluster-port")?);
    // Only the first port of the range is tried.
    sheet.take("distribution.listener.port_range.max").into_iter().for_each(|entry| sheet.pass_over(entry));
    sheet.assume("cluster.tcp.port", cluster_address.port());
    plan.ports.push((Port::new(Service::Cluster, cluster_address), number));

    let ports = plan.without_clashes()?.into_iter().filter(|port| port.service != Service::Cluster).collect();
    Ok(Ports { cluster_address, ports, verifies_clients })
}

pub fn http_headers(sheet: &mut Sheet) -> Result<Vec<(&'static str, String)>> {
    let printable = |text: &str| {
        ensure!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "a header takes printable ASCII only");
        Ok(text.to_owned())
    };
    let given = HEADERS.map(|(key, name)| Ok(sheet.get(key, printable)?.map(|value| (name, value))));
    given.into_iter().filter_map(Result::transpose).collect()
}

impl Plan {
    /// The first listener's address is the default of `bind`. `--bind` and `--port` beat the file's listeners.
    fn for_plain_amqp(sheet: &mut Sheet, closed: Option<&Entry>) -> Result<Self> {
        let (bind, port) = (sheet.take("bind"), sheet.take("port"));
        let mut listeners = listeners(sheet, "listeners.tcp.")?;
        closed.map(|entry| entry.parse(|text| choice(text, &[("none", ())]))).transpose()?;
        needs(closed, listeners.is_empty(), "the other listeners.tcp keys to go")?;

        let first_ip = listeners.first().and_then(|(ip, ..)| *ip);
        let ip = bind.as_ref().map(|entry| entry.parse(values::ip)).transpose()?;
        let (is_overruled, bind) = (bind.is_some_and(|entry| !entry.is_in_a_file()), ip.or(first_ip));
        let bind = bind.unwrap_or(Ipv4Addr::LOCALHOST.into());
        if let Some(entry) = port {
            listeners.drain(..).filter_map(|(.., entry)| entry).for_each(|entry| sheet.overrule(&entry));
            listeners.push((first_ip, entry.parse(values::port)?, Some(entry)));
        } else if listeners.is_empty() {
            sheet.assume("port", AMQP_PORT);
            listeners.push((None, AMQP_PORT, None));
        }
        sheet.assume("bind", bind);
        let mut plan = Self { bind, base: listeners[0].1, ports: Vec::new() };
        for (ip, number, entry) in listeners.into_iter().filter(|_| closed.is_none()) {
            let port = plan.port(Service::Amqp, ip.filter(|_| !is_overruled), number);
            if plan.ports.iter().all(|(other, _)| other.address != port.address) {
                plan.ports.push((port, entry));
            }
        }
        Ok(plan)
    }

    fn add_secure_amqp(&mut self, sheet: &mut Sheet, plain_closed: Option<&Entry>) -> Result<bool> {
        let (listeners, options) = (listeners(sheet, "listeners.ssl.")?, TlsOptions::read(sheet, "ssl_options.")?);
        let Some((.., Some(first))) = listeners.first() else {
            return needs(plain_closed.or(options.first.as_ref()), false, "listeners.ssl.default").map(|()| false);
        };
        let (verifies_clients, tls) = (options.verifies_clients(), Some(options.load(first)?));
        for (ip, number, entry) in listeners {
            self.ports.push((Port { tls: tls.clone(), ..self.port(Service::Amqp, ip, number) }, entry));
        }
        Ok(verifies_clients)
    }

    /// As in RabbitMQ, HTTPS takes the place of HTTP unless that is given a port too.
    fn add_http(&mut self, sheet: &mut Sheet) -> Result<()> {
        const OLD: &str = "management.listener.";
        let is_old_secure = sheet.get("management.listener.ssl", values::flag)? == Some(true);
        let mut has_https = self.add_secure(sheet, Service::Http, "management.ssl.", "management.ssl.", HTTPS_PORT)?;
        if is_old_secure {
            has_https |= self.add_secure(sheet, Service::Http, OLD, "management.listener.ssl_opts.", HTTPS_PORT)?;
            ensure!(has_https, "management.listener.ssl needs management.listener.ssl_opts.certfile and keyfile");
        }
        let number = sheet.take_first(&["management.tcp.port", "management.listener.port"]);
        if number.is_some() || !has_https {
            let ip = sheet.take_first(&["management.tcp.ip", "management.listener.ip"]);
            let ip = ip.map(|entry| entry.parse(values::ip)).transpose()?;
            let port = self.port(Service::Http, ip, self.port_or_offset(number.as_ref(), HTTP_OFFSET, "--http-port")?);
            sheet.assume("management.tcp.port", port.address.port());
            self.ports.push((port, number));
        }
        Ok(())
    }

    /// No offset gives this port a default, since it would take the HTTP port of a node nearby.
    fn add_metrics(&mut self, sheet: &mut Sheet, mode: Mode) -> Result<()> {
        const SECURE: &str = "prometheus.ssl.";
        let has_https = self.add_secure(sheet, Service::Metrics, SECURE, SECURE, SECURE_METRICS_PORT)?;
        if sheet.get("prometheus.tcp.listener", |text| choice(text, &[("none", ())]))?.is_some() {
            return Ok(());
        }
        let (ip, entry) = (sheet.get("prometheus.tcp.ip", values::ip)?, sheet.take("prometheus.tcp.port"));
        let is_usual = !has_https && self.base == AMQP_PORT && !matches!(mode, Mode::TrialMember(_));
        let number = entry.as_ref().map(|entry| entry.parse(values::port)).transpose()?;
        if let Some(number) = number.or(is_usual.then_some(METRICS_PORT)) {
            self.ports.push((Port { is_optional: entry.is_none(), ..self.port(Service::Metrics, ip, number) }, entry));
        }
        Ok(())
    }

    /// False if none of the keys is given that begin with `place`, for the address, or with `options`.
    fn add_secure(&mut self, sheet: &mut Sheet, of: Service, place: &str, options: &str, usual: u16) -> Result<bool> {
        let (ip, entry) = (sheet.get(&format!("{place}ip"), values::ip)?, sheet.take(&format!("{place}port")));
        let number = entry.as_ref().map_or(Ok(usual), |entry| entry.parse(values::port))?;
        let options = TlsOptions::read(sheet, options)?;
        let Some(entry) = entry.or(options.first.clone()) else { return Ok(false) };
        self.ports.push((Port { tls: Some(options.load(&entry)?), ..self.port(of, ip, number) }, Some(entry)));
        Ok(true)
    }

    fn port(&self, service: Service, ip: Option<IpAddr>, number: u16) -> Port {
        Port::new(service, SocketAddr::new(ip.unwrap_or(self.bind), number))
    }

    fn port_or_offset(&self, entry: Option<&Entry>, offset: u16, flag: &str) -> Result<u16> {
        let base = self.base;
        let derived = || format!("port {base} + {offset} is above 65535, so {flag} must be given too");
        entry.map_or_else(|| base.checked_add(offset).with_context(derived), |entry| entry.parse(values::port))
    }

    fn without_clashes(self) -> Result<Vec<Port>> {
        let mut ports = Vec::new();
        for (index, (port, entry)) in self.ports.iter().enumerate() {
            let (ip, number) = (port.address.ip(), port.address.port());
            let others = self.ports.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, other)| other);
            let mut namesakes = others.filter(|(other, _)| other.address.port() == number);
            let is_v6_only = ip.is_ipv6() && namesakes.clone().any(|(other, _)| other.address.is_ipv4());
            let overlaps = |other: IpAddr| {
                other == ip || (other.is_ipv4() == ip.is_ipv4() && (other.is_unspecified() || ip.is_unspecified()))
            };
            match namesakes.find(|(other, _)| !other.is_optional && overlaps(other.address.ip())) {
                None => ports.push(Port { is_v6_only, ..port.clone() }),
                Some(_) if port.is_optional => {}
                Some((other, other_entry)) => {
                    let cause = format!("{other} needs a port of its own, but there is {port}");
                    let blamed = other_entry.as_ref().or(entry.as_ref());
                    return Err(blamed.map_or_else(|| anyhow!("{cause}"), |entry| entry.error(&cause)));
                }
            }
        }
        Ok(ports)
    }
}

/// RabbitMQ lets the user name each listener.
fn listeners(sheet: &mut Sheet, start: &str) -> Result<Vec<Listener>> {
    let parse = |(_, entry): (_, Entry)| entry.parse(values::listener).map(|(ip, port)| (ip, port, Some(entry)));
    sheet.take_family(start).into_iter().map(parse).collect()
}
