//! The keys of rabbitmq.conf that say how clients log in.

use std::collections::BTreeMap;

use anyhow::Context;
use leveret_broker::amqp::{Admission, Mechanism};
use leveret_broker::transport::{AlternativeName, LoginFrom};

use super::line::{Given, Line, needs};

/// What the keys for its type and index go on to change.
const FIRST_DNS_NAME: LoginFrom = LoginFrom::AlternativeName(AlternativeName::Dns, 0);

#[derive(Debug, Default)]
pub struct LoginOptions {
    mechanisms: BTreeMap<u32, Given<Mechanism>>,
    from: Given<LoginFrom>,
    name_type: Given<AlternativeName>,
    name_index: Given<usize>,
}

impl LoginOptions {
    pub fn add_mechanism(&mut self, rank: &str, line: &Line) -> anyhow::Result<()> {
        let rank = rank.parse().ok().context("expected a number after `auth_mechanisms.`")?;
        self.mechanisms.entry(rank).or_default().set(line.choose(&Mechanism::ALL.map(|it| (it.name(), it)))?, line)
    }

    pub fn set_source(&mut self, line: &Line) -> anyhow::Result<()> {
        let sources = [
            ("distinguished_name", LoginFrom::DistinguishedName),
            ("common_name", LoginFrom::CommonName),
            ("subject_alternative_name", FIRST_DNS_NAME),
            ("subject_alt_name", FIRST_DNS_NAME),
        ];
        self.from.set(line.choose(&sources)?, line)
    }

    pub fn set_name_type(&mut self, line: &Line) -> anyhow::Result<()> {
        use AlternativeName::{Dns, Email, Ip, Uri};
        self.name_type.set(line.choose(&[("dns", Dns), ("ip", Ip), ("email", Email), ("uri", Uri)])?, line)
    }

    pub fn set_name_index(&mut self, line: &Line) -> anyhow::Result<()> {
        self.name_index.set(line.value.parse().ok().context("expected a number from 0")?, line)
    }

    pub fn configure(&self, admission: &mut Admission, verifies_clients: bool) -> anyhow::Result<()> {
        let external = self.mechanisms.values().find_map(|mechanism| mechanism.is(Mechanism::External));
        needs(external, verifies_clients, "a TLS listener with `ssl_options.verify = verify_peer`")?;
        let is_alternative = self.from.is(FIRST_DNS_NAME).is_some();
        let detail = self.name_type.line().or(self.name_index.line());
        needs(detail, is_alternative, "`ssl_cert_login_from = subject_alternative_name`")?;

        if !self.mechanisms.is_empty() {
            admission.mechanisms = self.mechanisms.values().filter_map(Given::value).collect();
        }
        admission.login_from = match self.from.value().unwrap_or_default() {
            LoginFrom::AlternativeName(kind, index) => LoginFrom::AlternativeName(
                self.name_type.value().unwrap_or(kind),
                self.name_index.value().unwrap_or(index),
            ),
            other => other,
        };
        Ok(())
    }
}
