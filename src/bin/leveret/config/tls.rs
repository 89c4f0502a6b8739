//! The TLS options of one kind of listener, such as `ssl_options.*` or `management.ssl.*`.

use anyhow::{Context, Result};
use leveret_broker::transport::{Cipher, ClientCertificates, Tls, TlsFile, TlsSettings, TlsVersion};

use super::entry::{Entry, needs};
use super::sheet::Sheet;
use super::values::{self, choice, number};

/// They tune what Leveret's TLS lacks, such as renegotiation, or have nothing to do with safety.
const HARMLESS: [&str; 16] = [
    "honor_ecc_order",
    "client_renegotiation",
    "secure_renegotiate",
    "reuse_sessions",
    "dh",
    "dhfile",
    "log_alert",
    "log_level",
    "bypass_pem_cache",
    "backlog",
    "compress",
    "max_keepalive",
    "idle_timeout",
    "inactivity_timeout",
    "request_timeout",
    "shutdown_timeout",
];

pub struct TlsOptions {
    start: String,
    /// `None` if there are no options at all.
    pub first: Option<Entry>,
    certificate: Option<Entry>,
    key: Option<Entry>,
    authorities: Option<Entry>,
    /// These two are there only if they are turned on.
    verify: Option<Entry>,
    require: Option<Entry>,
    versions: Vec<(TlsVersion, Entry)>,
    ciphers: Vec<(Cipher, Entry)>,
    chooses_cipher: bool,
    depth: Option<usize>,
}

impl TlsOptions {
    /// Takes all that is left of the keys that begin with `start`.
    pub fn read(sheet: &mut Sheet, start: &str) -> Result<Self> {
        let key = |option: &str| format!("{start}{option}");
        let if_on = |entry: Option<Entry>, parse: fn(&str) -> Result<bool>| match entry {
            Some(entry) => entry.parse(parse).map(|is_on| is_on.then_some(entry)),
            None => Ok(None),
        };
        let verifies = |text: &str| choice(text, &[("verify_peer", true), ("verify_none", false)]);
        let version = |text: &str| match text {
            "tlsv1.1" | "tlsv1" => Ok(None),
            _ => choice(text, &[("tlsv1.3", TlsVersion::V1_3), ("tlsv1.2", TlsVersion::V1_2)]).map(Some),
        };
        let first = sheet.unread().find(|entry| entry.key.starts_with(start)).cloned();
        let options = Self {
            start: start.to_owned(),
            first,
            certificate: sheet.take(&key("certfile")),
            key: sheet.take(&key("keyfile")),
            authorities: sheet.take(&key("cacertfile")),
            verify: if_on(sheet.take(&key("verify")), verifies)?,
            require: if_on(sheet.take(&key("fail_if_no_peer_cert")), values::flag)?,
            versions: available(sheet, &key("versions."), version, "tlsv1.3 or tlsv1.2")?,
            ciphers: available(sheet, &key("ciphers."), |text| Ok(Cipher::named(text)), "AES-GCM or ChaCha20")?,
            chooses_cipher: sheet.get(&key("honor_cipher_order"), values::flag)?.unwrap_or(false),
            depth: sheet.get(&key("depth"), number(0..=255))?,
        };
        for file in [&options.certificate, &options.key, &options.authorities].into_iter().flatten() {
            sheet.keep_private(file.path()?);
        }
        for (option, entry) in sheet.take_family(start) {
            match (&option[..], &entry.value[..]) {
                ("crl_check", "false") => {}
                ("password", _) => {
                    return Err(entry.error("Leveret reads only keys without a password; `openssl pkey` removes one"));
                }
                (option, _) if HARMLESS.contains(&option) => sheet.pass_over(entry),
                _ => return Err(entry.error("Leveret cannot honour this TLS option")),
            }
        }
        Ok(options)
    }

    pub fn verifies_clients(&self) -> bool {
        self.verify.is_some()
    }

    /// Reads the files, for the listener that the entry asks for.
    pub fn load(self, listener: &Entry) -> Result<Tls> {
        let start = &self.start;
        needs(self.require.as_ref(), self.verifies_clients(), &format!("`{start}verify = verify_peer`"))?;
        needs(self.verify.as_ref(), self.authorities.is_some(), &format!("{start}cacertfile"))?;
        let files = self.certificate.as_ref().zip(self.key.as_ref());
        let (certificate, key) =
            files.with_context(|| listener.error(format_args!("this needs {start}certfile and {start}keyfile")))?;
        let (versions, ciphers) = (values_of(&self.versions), values_of(&self.ciphers));
        let fits = |cipher: &Cipher| versions.is_empty() || versions.contains(&cipher.version());
        needs(self.ciphers.first().map(|(_, entry)| entry), ciphers.iter().any(fits), "its TLS version to be allowed")?;
        let settings = TlsSettings {
            certificate: certificate.path()?,
            key: key.path()?,
            authorities: self.authorities.as_ref().map(Entry::path).transpose()?,
            clients: match (&self.verify, &self.require) {
                (None, _) => ClientCertificates::Ignored,
                (Some(_), None) => ClientCertificates::VerifiedIfSent,
                (Some(_), Some(_)) => ClientCertificates::Required,
            },
            versions,
            ciphers,
            chooses_cipher: self.chooses_cipher,
            depth: self.depth,
        };
        Tls::load(settings).map_err(|error| match error.file {
            TlsFile::Certificate => certificate.error(error),
            TlsFile::Key => key.error(error),
            TlsFile::Authorities => self.authorities.as_ref().unwrap_or(listener).error(error),
        })
    }
}

/// The items of a list of what is allowed that Leveret has. Doing without the others is only stricter, if any is left.
fn available<T>(
    sheet: &mut Sheet,
    start: &str,
    parse: impl Fn(&str) -> Result<Option<T>>,
    expected: &str,
) -> Result<Vec<(T, Entry)>> {
    let (listed, mut found) = (sheet.take_list(start), Vec::new());
    for entry in &listed {
        match entry.parse(&parse)? {
            Some(item) => found.push((item, entry.clone())),
            None => sheet.pass_over(entry.clone()),
        }
    }
    needs(listed.first(), !found.is_empty(), &format!("{expected} in the list"))?;
    Ok(found)
}

fn values_of<T: Copy>(items: &[(T, Entry)]) -> Vec<T> {
    items.iter().map(|(value, _)| *value).collect()
}
