//! Makes an SSH connection to a server whose key is known, and logs in.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use leveret_flow::allow::Allowed;
use leveret_flow::net::connect;
use russh::client::{Config, Handle, Handler, KeyboardInteractiveAuthResponse as Reply, connect_stream};
use russh::keys::ssh_key::Fingerprint;
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use russh::keys::{decode_secret_key, parse_public_key_base64};
use russh::{Preferred, cipher};

use super::Sftp;

const WINDOW_BYTES: u32 = 16 << 20;
const KEEPALIVE: Duration = Duration::from_secs(15);
/// Of a login by prompts.
const MOST_ROUNDS: usize = 3;

pub struct Known(Vec<Fingerprint>);

#[derive(Debug)]
struct Stranger(Algorithm, Fingerprint);

impl fmt::Display for Stranger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(algorithm, fingerprint) = self;
        write!(f, "the server's {algorithm} key is {fingerprint}, which host_keys does not list; add it if it is right")
    }
}

impl std::error::Error for Stranger {}

impl Handler for Known {
    type Error = Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let fingerprint = key.fingerprint(HashAlg::Sha256);
        ensure!(self.0.contains(&fingerprint), Stranger(key.algorithm(), fingerprint));
        Ok(true)
    }
}

pub fn fingerprints(host_keys: &[String]) -> Result<Vec<Fingerprint>> {
    let of_word = |word: &str| {
        let key = || parse_public_key_base64(word).ok().map(|key| key.fingerprint(HashAlg::Sha256));
        word.parse().ok().filter(|it: &Fingerprint| it.algorithm() == HashAlg::Sha256).or_else(key)
    };
    let lines = host_keys.iter().flat_map(|text| text.lines()).map(str::trim);
    let of_line = |line: &str| {
        ensure!(!line.starts_with('@'), "host_keys: a line with a marker such as @revoked names no host's key");
        line.split_whitespace()
            .find_map(of_word)
            .with_context(|| format!("host_keys: {line:.40} is no key or fingerprint"))
    };
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(of_line).collect()
}

/// A server shows one key of several, so it is asked for the others before it is given up.
pub async fn connect_to(settings: &Sftp, allowed: &Allowed) -> Result<Handle<Known>> {
    let (mut preferred, mut first_refusal) = (Preferred::DEFAULT, None);
    // With the processor's help it is several times as fast as the others.
    preferred.cipher.to_mut().sort_by_key(|name| *name != cipher::AES_256_GCM);
    loop {
        let mut config = Config::default();
        (config.preferred, config.window_size, config.keepalive_interval) =
            (preferred.clone(), WINDOW_BYTES, Some(KEEPALIVE));
        let (socket, known) =
            (connect(allowed, &settings.host, settings.port).await?, fingerprints(&settings.host_keys)?);
        let error = match connect_stream(Arc::new(config), socket, Known(known)).await {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let before = preferred.key.len();
        if let Some(Stranger(shown, _)) = error.downcast_ref().filter(|_| !settings.host_keys.is_empty()) {
            preferred.key.to_mut().retain(|it| it != shown && !(it.clone().is_rsa() && shown.clone().is_rsa()));
        }
        let error = first_refusal.take().unwrap_or(error);
        if !(1..before).contains(&preferred.key.len()) {
            return Err(error);
        }
        first_refusal = Some(error);
    }
}

pub async fn log_in(connection: &mut Handle<Known>, settings: &Sftp) -> Result<()> {
    let Sftp { user, password, private_key, passphrase, .. } = settings;
    if let Some((key, passphrase)) = private_key.clone().map(|key| (key, passphrase.clone())) {
        let decode = move || {
            let text = key.expose().trim_start_matches('\u{feff}').trim().replace("\r\n", "\n") + "\n";
            decode_secret_key(&text, passphrase.as_ref().map(|it| it.expose()))
        };
        let key = tokio::task::spawn_blocking(decode).await?.ok();
        let key = key.context("private_key cannot be read: it is no private key, or the passphrase is wrong")?;
        let hash = match key.algorithm().is_rsa() {
            true => connection.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)),
            false => None,
        };
        if connection.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.into(), hash)).await?.success() {
            return Ok(());
        }
    }
    if let Some(password) = password.as_ref().map(|it| it.expose())
        && (connection.authenticate_password(user, password).await?.success()
            || answer_prompts(connection, user, password).await?)
    {
        return Ok(());
    }
    bail!("the server refuses the login of {user:?}")
}

/// Many servers ask for the password only this way.
async fn answer_prompts(connection: &mut Handle<Known>, user: &str, password: &str) -> Result<bool> {
    let mut reply = connection.authenticate_keyboard_interactive_start(user, None).await?;
    for _ in 0..MOST_ROUNDS {
        let Reply::InfoRequest { prompts, .. } = &reply else { break };
        reply = connection.authenticate_keyboard_interactive_respond(vec![password.to_owned(); prompts.len()]).await?;
    }
    Ok(matches!(reply, Reply::Success))
}
