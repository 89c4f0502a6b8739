//! Where RabbitMQ is and how to log in, from the command line. No error quotes a URL, which may hold a password.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use leveret_os::terminal::ask_unseen;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use super::Migrate;
use crate::json::items;
use crate::output::Output;

const PASSWORD_VARIABLE: &str = "LEVERET_MIGRATE_PASSWORD";
const GUEST: &str = "guest";
const FORM: &str = "a URL has the form http://USER@HOST:15672 or amqp://USER@HOST:5672";
const HTTP_PORT_OFFSET: u16 = 10_000;

pub struct Source {
    /// These two are without a login.
    pub management: Url,
    amqp: Option<Url>,
    pub user: String,
    pub password: String,
    /// Empty for all.
    pub vhosts: Vec<String>,
    pub authorities: Option<PathBuf>,
}

impl Source {
    pub fn new(options: &Migrate, output: &Output) -> Result<Self> {
        let from = parse(&options.from, &["http", "https", "amqp", "amqps"]).context("--from")?;
        let amqp = options.amqp.as_deref().map(|it| parse(it, &["amqp", "amqps"])).transpose().context("--amqp")?;
        let management = options.management.as_deref().map(|it| parse(it, &["http", "https"]));
        let (management, mut vhosts) = (management.transpose().context("--management")?, options.only_vhost.clone());
        let (management, amqp) = if from.scheme().starts_with("http") {
            ensure!(management.is_none(), "--management is for a --from that is an AMQP URL");
            (from.clone(), amqp)
        } else {
            vhosts.extend(from.path().strip_prefix('/').filter(|it| !it.is_empty()).map(decode).transpose()?);
            (management.map_or_else(|| management_beside(&from), Ok)?, amqp.or_else(|| Some(from.clone())))
        };

        let user = Some(decode(from.username())?).filter(|user| !user.is_empty()).unwrap_or_else(|| GUEST.to_owned());
        let password = match from.password().map(decode).transpose()? {
            Some(password) if password != GUEST => {
                output.warn(&format!("others on this machine can see a password in --from; use {PASSWORD_VARIABLE}"));
                password
            }
            Some(password) => password,
            None => ask_password(&user)?,
        };
        let authorities = options.cacert.as_ref().map(std::path::absolute).transpose()?;
        Ok(Self { management: anonymous(management), amqp: amqp.map(anonymous), user, password, vhosts, authorities })
    }

    /// With the login. `overview` is RabbitMQ's, which lists its ports.
    pub fn amqp_uri(&self, overview: &Value) -> Result<String> {
        let mut url = self.amqp.clone().map_or_else(|| amqp_beside(&self.management, overview), Ok)?;
        if let Some(path) = &self.authorities {
            url.query_pairs_mut().append_pair("cacertfile", &path.to_string_lossy());
        }
        let [user, password] = [&self.user, &self.password].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
        Ok(url.as_str().replacen("://", &format!("://{user}:{password}@"), 1))
    }
}

fn parse(text: &str, schemes: &[&str]) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| url.has_host()).context(FORM)?;
    ensure!(schemes.contains(&url.scheme()), "the URL should begin with {}://", schemes.join(":// or "));
    // Or a part of the password would be taken for the host, and shown.
    let is_clear = !url[url::Position::BeforePath..].contains('@');
    ensure!(is_clear, "write '/', '?', '#' and '@' in names and passwords as %2F, %3F, %23 and %40");
    Ok(url)
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().context("a URL must decode to UTF-8")?.into_owned())
}

fn anonymous(mut url: Url) -> Url {
    // They fail only for a URL without a host.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    url
}

fn ask_password(user: &str) -> Result<String> {
    match std::env::var(PASSWORD_VARIABLE) {
        Ok(password) => Ok(password),
        Err(_) if user == GUEST => Ok(GUEST.to_owned()),
        Err(_) if io::stdin().is_terminal() => {
            ask_unseen(&format!("Password of {user:?}: "))?.context("no password was typed")
        }
        Err(_) => match io::stdin().lines().next() {
            Some(line) => Ok(line?),
            None => bail!("no password for {user:?}: set {PASSWORD_VARIABLE}, or give it on standard input"),
        },
    }
}

fn management_beside(amqp: &Url) -> Result<Url> {
    let (scheme, default_port) = if amqp.scheme() == "amqps" { ("https", 5671) } else { ("http", 5672) };
    let port = amqp.port().unwrap_or(default_port).checked_add(HTTP_PORT_OFFSET);
    let port = port.context("say where the management API is, with --management")?;
    Ok(Url::parse(&format!("{scheme}://{}:{port}", amqp.host_str().unwrap_or_default()))?)
}

/// A password that came over TLS is not sent in the clear unless the user says so.
fn amqp_beside(management: &Url, overview: &Value) -> Result<Url> {
    let listeners = items(&overview["listeners"]);
    let choices = [("amqp", "amqp"), ("amqp/ssl", "amqps")];
    let listener = choices[usize::from(management.scheme() == "https")..].iter().find_map(|(protocol, scheme)| {
        let found = listeners.iter().find(|it| it["node"] == overview["node"] && it["protocol"] == *protocol)?;
        Some((scheme, found["port"].as_u64()?))
    });
    let (scheme, port) = listener.context("RabbitMQ lists no AMQP port that is as secure as --from; give --amqp")?;
    Ok(Url::parse(&format!("{scheme}://{}:{port}", management.host_str().unwrap_or_default()))?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_port_is_found_from_the_other() {
        let url = |text| Url::parse(text).unwrap();
        assert_eq!(management_beside(&url("amqp://h")).unwrap(), url("http://h:15672"));
        assert_eq!(management_beside(&url("amqps://[::1]:7")).unwrap(), url("https://[::1]:10007"));

        let listener = |node, port| json!({ "node": node, "protocol": "amqp", "port": port });
        let overview = json!({ "node": "b", "listeners": [listener("a", 1), listener("b", 2)] });
        assert_eq!(amqp_beside(&url("http://h:15672"), &overview).unwrap(), url("amqp://h:2"));
        assert!(amqp_beside(&url("https://h:15671"), &overview).is_err());
    }

    #[test]
    fn errors_keep_the_password_to_themselves() {
        for text in ["u:secret@h", "ftp://u:secret@h", "http://u:1/secret@h", "http://u:secret@h:port"] {
            assert!(!format!("{:#}", parse(text, &["http"]).unwrap_err()).contains("secret"), "{text}");
        }
    }
}
