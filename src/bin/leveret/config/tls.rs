//! The `ssl_options` of rabbitmq.conf.

use std::path::{Path, PathBuf};

use anyhow::bail;
use leveret_broker::transport::{ClientCertificates, Tls, TlsFile, TlsSettings, TlsVersion};

use super::line::{Given, Line, needs};

#[derive(Debug, Default)]
pub struct TlsOptions {
    pub first_line: Option<Line>,
    certificate: Given<PathBuf>,
    key: Given<PathBuf>,
    authorities: Given<PathBuf>,
    verify: Given<bool>,
    fail_without_certificate: Given<bool>,
    versions: Vec<TlsVersion>,
}

impl TlsOptions {
    /// `option` is what follows `ssl_options.` in the line's key.
    pub fn apply(&mut self, option: &str, line: &Line, folder: &Path) -> anyhow::Result<()> {
        self.first_line.get_or_insert_with(|| line.clone());
        let path = folder.join(&line.value);
        match option {
            "certfile" => self.certificate.set(path, line),
            "keyfile" => self.key.set(path, line),
            "cacertfile" => self.authorities.set(path, line),
            "verify" => self.verify.set(line.choose(&[("verify_peer", true), ("verify_none", false)])?, line),
            "fail_if_no_peer_cert" => self.fail_without_certificate.set(line.flag()?, line),
            "password" => bail!("Leveret reads only keys without a password; `openssl pkey` removes one"),
            _ if option.starts_with("versions.") => {
                self.versions.push(line.choose(&[("tlsv1.3", TlsVersion::V1_3), ("tlsv1.2", TlsVersion::V1_2)])?);
                Ok(())
            }
            _ => bail!(
                "Leveret cannot honour this TLS option; it knows certfile, keyfile, cacertfile, verify, \
                 fail_if_no_peer_cert and versions.N"
            ),
        }
    }

    pub fn verifies_clients(&self) -> bool {
        self.verify.value() == Some(true)
    }

    /// Reads the files for the listener on the given line.
    pub fn load(&self, listener: &Line) -> anyhow::Result<Tls> {
        let required = self.fail_without_certificate.is(true);
        needs(required, self.verifies_clients(), "`ssl_options.verify = verify_peer`")?;
        needs(self.verify.is(true), self.authorities.line().is_some(), "ssl_options.cacertfile")?;
        let (Some(certificate), Some(key)) = (self.certificate.value(), self.key.value()) else {
            return Err(listener.error("this needs ssl_options.certfile and ssl_options.keyfile"));
        };
        let clients = match (self.verifies_clients(), required) {
            (false, _) => ClientCertificates::Ignored,
            (true, None) => ClientCertificates::VerifiedIfSent,
            (true, Some(_)) => ClientCertificates::Required,
        };
        let (authorities, versions) = (self.authorities.value(), self.versions.clone());
        Tls::load(TlsSettings { certificate, key, authorities, clients, versions }).map_err(|error| {
            let setting = match error.file {
                TlsFile::Certificate => &self.certificate,
                TlsFile::Key => &self.key,
                TlsFile::Authorities => &self.authorities,
            };
            setting.line().unwrap_or(listener).error(error)
        })
    }
}
