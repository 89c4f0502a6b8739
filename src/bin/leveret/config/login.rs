//! The keys that say how AMQP clients log in.

use anyhow::Result;
use leveret_broker::amqp::{Admission, Mechanism};
use leveret_broker::transport::{AlternativeName, LoginFrom};

use super::entry::needs;
use super::sheet::Sheet;
use super::values::{self, choice, number};

pub fn read(sheet: &mut Sheet, verifies_clients: bool) -> Result<Admission> {
    Ok(Admission {
        proxy_protocol: sheet.get_or("proxy_protocol", false, values::flag)?,
        mechanisms: mechanisms(sheet, verifies_clients)?,
        login_from: login_from(sheet)?,
    })
}

fn mechanisms(sheet: &mut Sheet, verifies_clients: bool) -> Result<Vec<Mechanism>> {
    let (listed, mut mechanisms) = (sheet.take_list("auth_mechanisms."), Vec::new());
    let has_others = listed.iter().any(|entry| entry.value != "ANONYMOUS");
    for entry in listed {
        // RabbitMQ 4 lists it by default, and leaving it out lets nobody in who should stay out.
        if entry.value == "ANONYMOUS" && has_others {
            sheet.pass_over(entry);
            continue;
        }
        let mechanism = entry.parse(|text| choice(text, &Mechanism::ALL.map(|it| (it.name(), it))))?;
        let is_possible = mechanism != Mechanism::External || verifies_clients;
        needs(Some(&entry), is_possible, "a TLS listener with `ssl_options.verify = verify_peer`")?;
        mechanisms.push(mechanism);
    }
    Ok(if mechanisms.is_empty() { Admission::default().mechanisms } else { mechanisms })
}

fn login_from(sheet: &mut Sheet) -> Result<LoginFrom> {
    use AlternativeName::{Dns, Email, Ip, Uri};
    let (kind, index) = (sheet.take("ssl_cert_login_san_type"), sheet.take("ssl_cert_login_san_index"));
    let kinds = [("dns", Dns), ("ip", Ip), ("email", Email), ("uri", Uri)];
    let alternative = LoginFrom::AlternativeName(
        kind.as_ref().map_or(Ok(Dns), |entry| entry.parse(|text| choice(text, &kinds)))?,
        index.as_ref().map_or(Ok(0), |entry| entry.parse(number(0..=1000)))?,
    );
    let sources = [
        ("distinguished_name", LoginFrom::DistinguishedName),
        ("common_name", LoginFrom::CommonName),
        ("subject_alternative_name", alternative),
        ("subject_alt_name", alternative),
    ];
    let source = sheet.get("ssl_cert_login_from", |text| choice(text, &sources))?.unwrap_or_default();
    needs(kind.or(index).as_ref(), source == alternative, "`ssl_cert_login_from = subject_alternative_name`")?;
    Ok(source)
}
