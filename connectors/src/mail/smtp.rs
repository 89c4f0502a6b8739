//! The endpoint of `email`.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use lettre::address::Envelope;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, CertificateStore, Identity, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Secret, Span};
use leveret_flow::endpoint::{Described, Purpose, Service};
use leveret_flow::net::within;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::server::{self, Security, Trust, exposed, time_for};

/// They are final, and about the login and not the mail.
const ABOUT_THE_LOGIN: [&str; 4] = ["530", "534", "535", "538"];

/// A server that takes mail over SMTP.
#[derive(Deserialize, JsonSchema)]
pub struct Smtp {
    /// The server's name or address.
    host: String,
    /// The default is 587, 465 with `security = "tls"`, and 25 with `none`.
    port: Option<u16>,
    /// `starttls` changes to TLS and fails if it cannot, and `tls` begins with it. With `none` all is sent in the clear.
    #[serde(default)]
    security: Security,
    /// Who logs in, with PLAIN or LOGIN. Without it nobody does.
    user: Option<String>,
    /// The user's password.
    password: Option<Secret>,
    #[serde(flatten)]
    trust: Trust,
    /// How long connecting or sending may take, and as long again for each 4 MiB of a mail.
    #[serde(default = "server::timeout")]
    timeout: Span,
}

/// Its source says the same again.
fn explain(error: lettre::transport::smtp::Error) -> anyhow::Error {
    anyhow!("{error}")
}

impl Smtp {
    fn port(&self) -> u16 {
        self.port.unwrap_or(match self.security {
            Security::Starttls => 587,
            Security::Tls => 465,
            Security::None => 25,
        })
    }

    pub(super) fn address(&self) -> String {
        format!("smtp://{}:{}", self.host, self.port())
    }

    async fn tls(&self) -> Result<TlsParameters> {
        let mut tls = TlsParameters::builder(self.host.clone()).certificate_store(CertificateStore::None);
        for authority in self.trust.authorities().await? {
            tls = tls.add_root_certificate(Certificate::from_der(authority)?);
        }
        if let Some((chain, key)) = self.trust.identity() {
            tls = tls.identify_with(Identity::from_pem(chain.as_bytes(), key.as_bytes())?);
        }
        Ok(tls.build_rustls()?)
    }

    pub(super) async fn connect(&self, allowed: &Allowed) -> Result<AsyncSmtpConnection> {
        let connecting = async {
            let name = ClientId::Domain(gethostname::gethostname().to_string_lossy().into_owned());
            let addresses = allowed.resolve(&self.host, self.port()).await?;
            let tls = if self.security == Security::Tls { Some(self.tls().await?) } else { None };
            let mut connection =
                AsyncSmtpConnection::connect_tokio1(&*addresses, None, &name, tls, None).await.map_err(explain)?;
            if self.security == Security::Starttls {
                connection.starttls(self.tls().await?, &name).await.map_err(explain)?;
            }
            if let Some(user) = &self.user {
                let credentials = Credentials::new(user.clone(), exposed(&self.password).to_owned());
                let login = connection.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await;
                login.map_err(explain).context("cannot log in")?;
            }
            Ok(connection)
        };
        within(self.timeout, connecting).await.with_context(|| self.address())
    }

    /// Why the server will never take the mail, if it has not.
    pub(super) async fn send(
        &self,
        connection: &mut AsyncSmtpConnection,
        envelope: &Envelope,
        mail: &[u8],
    ) -> Result<Option<String>> {
        let sent =
            within(time_for(mail.len(), self.timeout), async { Ok(connection.send(envelope, mail).await) }).await;
        let Err(error) = sent.with_context(|| self.address())? else { return Ok(None) };
        match error.status().map(|code| code.to_string()) {
            // Its text may quote an address, which not all who see bulletins may see.
            Some(code) if error.is_transient() || ABOUT_THE_LOGIN.contains(&&*code) => {
                let meaning =
                    if error.is_transient() { "it cannot take the mail now" } else { "it wants a login, or TLS" };
                Err(anyhow!("{} answers {code}: {meaning}", self.address()))
            }
            _ if error.is_permanent() || error.is_client() => Ok(Some(error.to_string())),
            _ => Err(explain(error).context(self.address())),
        }
    }
}

impl Described for Smtp {
    const TYPE: &str = "smtp";
    const PURPOSE: Purpose = Purpose::Mail;
    const SECRETS_GO_TO: &[&str] = &["host", "port", "security", "ca_certificate"];
}

#[async_trait]
impl Service for Smtp {
    fn check(&self) -> Result<()> {
        ensure!(self.user.is_some() == self.password.is_some(), "give both user and password");
        server::check_host(&self.host).and(server::check_timeout(self.timeout))?;
        self.trust.check(self.security != Security::None)
    }

    fn hosts(&self) -> Result<Vec<(String, u16)>> {
        Ok(vec![(self.host.clone(), self.port())])
    }

    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        let mut connection = self.connect(allowed).await?;
        within(self.timeout, async { connection.quit().await.map_err(explain) }).await?;
        Ok(format!(
            "{} answers{}",
            connection.server_info().name(),
            if self.user.is_some() { ", and takes the login" } else { "" }
        ))
    }
}
