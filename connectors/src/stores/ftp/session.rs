//! Operations on files over one FTP connection.

use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use bytes::Bytes;
use leveret_flow::allow::Allowed;
use leveret_flow::component::Span;
use leveret_flow::net::{Unreachable, connect, within};
use leveret_flow::store::{Entry, Page, Version};
use suppaftp::tokio::{AsyncRustlsConnector, AsyncRustlsFtpStream};
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use super::{Ftp, listing};
use crate::server::{Security, exposed, time_for};
use crate::stores::{check_count, denied, parents, version, whole_page};

const LARGEST_LISTING: u64 = 128 << 20;

pub struct Session {
    stream: AsyncRustlsFtpStream,
    home: String,
    has_facts: bool,
    timeout: Span,
}

/// The server says no to this file, and is otherwise well.
fn is_refused<T>(result: &FtpResult<T>) -> bool {
    let refusals = [Status::FileUnavailable, Status::BadFilename, Status::RequestFileActionIgnored];
    matches!(result, Err(FtpError::UnexpectedResponse(response)) if refusals.contains(&response.status))
}

/// After all but a refusal the connection is of no more use.
fn explain(error: FtpError) -> Error {
    let error = Err::<(), _>(error);
    match (is_refused(&error), error) {
        (is_refused, Err(FtpError::UnexpectedResponse(response))) => {
            let answer = format!("the server answers: {:.300}", String::from_utf8_lossy(&response.body).trim());
            if is_refused { anyhow!(answer) } else { Unreachable(answer).into() }
        }
        (_, error) => Unreachable(error.err().map(|it| it.to_string()).unwrap_or_default()).into(),
    }
}

fn broken(error: std::io::Error) -> Error {
    Unreachable(format!("the transfer broke off: {error}")).into()
}

async fn greet(settings: &Ftp, allowed: &Allowed) -> Result<AsyncRustlsFtpStream> {
    let socket = connect(allowed, &settings.host, settings.port()).await?;
    if settings.security == Security::None {
        return AsyncRustlsFtpStream::connect_with_stream(socket).await.map_err(explain);
    }
    // One of its own, since servers want a transfer to resume the TLS session of its very connection.
    let tls = AsyncRustlsConnector::from(TlsConnector::from(Arc::clone(&settings.trust.configure().await?)));
    if settings.security == Security::Starttls {
        let plain = AsyncRustlsFtpStream::connect_with_stream(socket).await.map_err(explain)?;
        return plain.into_secure(tls, &settings.host).await.map_err(explain).context("cannot begin TLS");
    }
    let secured = AsyncRustlsFtpStream::connect_secure_implicit_with_stream(socket, tls, &settings.host).await;
    secured.map_err(explain)
}

impl Session {
    pub async fn open(settings: &Ftp, allowed: &Allowed) -> Result<Self> {
        let opening = async {
            let mut stream = greet(settings, allowed).await?;
            stream.login(&*settings.user, exposed(&settings.password)).await.map_err(explain)?;
            for command in ["PBSZ 0", "PROT P"].into_iter().filter(|_| settings.security == Security::Tls) {
                stream.custom_command(command, &[Status::CommandOk]).await.map_err(explain)?;
            }
            let features = stream.feat().await.unwrap_or_default();
            if features.contains_key("UTF8") {
                stream.opts("UTF8", Some("ON")).await.ok();
            }
            stream.set_mode(if features.contains_key("EPSV") { Mode::ExtendedPassive } else { Mode::Passive });
            stream.set_passive_nat_workaround(true);
            stream.transfer_type(FileType::Binary).await.map_err(explain)?;
            let home = stream.pwd().await.map_err(explain)?;
            Ok(Self { stream, home, has_facts: features.contains_key("MLST"), timeout: settings.timeout })
        };
        within(settings.timeout, opening).await.context(Unreachable("FTP".to_owned()))
    }

    /// A listing changes the working directory, so no other command relies on it.
    pub fn absolute(&self, path: &str) -> String {
        match path {
            "" => self.home.clone(),
            _ if path.starts_with('/') => path.to_owned(),
            _ => format!("{}/{path}", self.home.trim_end_matches('/')),
        }
    }

    /// `LIST` would take a path for a pattern, and a missing directory for an empty one.
    pub async fn listing(&mut self, directory: &str) -> Result<Vec<u8>> {
        let (directory, command) = (self.absolute(directory), if self.has_facts { "MLSD" } else { "LIST" });
        let begin = async {
            self.stream.cwd(directory).await?;
            self.stream.custom_data_command(command, &[Status::AboutToSend, Status::AlreadyOpen]).await
        };
        let ((_, mut transfer), mut text) =
            (within(self.timeout, async { begin.await.map_err(explain) }).await?, Vec::new());
        while within(self.timeout, async { transfer.read_buf(&mut text).await.map_err(broken) }).await? > 0 {
            ensure!(text.len() as u64 <= LARGEST_LISTING, Unreachable("the listing is larger than 128 MiB".to_owned()));
        }
        within(self.timeout, async { transfer.finish().await.map_err(explain) }).await.map(|()| text)
    }

    pub async fn list(&mut self, directory: &str) -> Result<Page> {
        let (text, read) =
            (self.listing(directory).await?, if self.has_facts { listing::of_facts } else { listing::of_text });
        let mut entries =
            Vec::from_iter(String::from_utf8_lossy(&text).lines().filter(|it| !it.is_empty()).filter_map(read));
        check_count(entries.len())?;
        for (name, entry) in entries.iter_mut().filter(|_| !self.has_facts) {
            if let Entry::File(Version { size, .. }) = *entry {
                *entry = match within(self.timeout, async { Ok(self.stream.mdtm(format!("./{name}")).await) }).await? {
                    gone if is_refused(&gone) => Entry::Unusable("the server does not tell its time".to_owned()),
                    time => Entry::File(version(size, listing::seconds(time.map_err(explain)?), 0)),
                };
            }
        }
        whole_page(entries)
    }

    pub async fn version(&mut self, path: &str) -> Result<Option<Version>> {
        let path = self.absolute(path);
        let look = async { Ok((self.stream.size(&path).await?, self.stream.mdtm(&path).await?)) };
        match within(self.timeout, async { Ok(look.await) }).await? {
            missing if is_refused(&missing) => Ok(None),
            found => found.map(|(size, time)| Some(version(size as u64, listing::seconds(time), 0))).map_err(explain),
        }
    }

    pub async fn read(&mut self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        let (path, limit) = (self.absolute(path), time_for(length, self.timeout));
        let reading = async {
            self.stream.resume_transfer(offset.try_into()?).await.map_err(explain)?;
            let mut transfer = match self.stream.retr_as_stream(path).await {
                refused if is_refused(&refused) => return Err(denied(refused.map(drop).map_err(explain).unwrap_err())),
                begun => begun.map_err(explain)?,
            };
            // One more, so that the end of a file is read and the server sees no transfer cut short.
            let mut bytes = Vec::with_capacity(length + 1);
            (&mut transfer).take(length as u64 + 1).read_to_end(&mut bytes).await.map_err(broken)?;
            match transfer.finish().await {
                Err(FtpError::UnexpectedResponse(_)) if bytes.len() > length => {}
                finished => finished.map_err(explain)?,
            }
            bytes.truncate(length);
            Ok(bytes.into())
        };
        within(limit, reading).await
    }

    /// At offset 0 the file is made, with its directories. Otherwise it must have that many bytes.
    pub async fn write(&mut self, path: &str, offset: u64, bytes: Bytes) -> Result<()> {
        let path = self.absolute(path);
        let limit = time_for(bytes.len(), self.timeout);
        let writing = async {
            let mut begun = match offset {
                0 => self.stream.put_with_stream(&path).await,
                _ => self.stream.append_with_stream(&path).await,
            };
            if offset == 0 && is_refused(&begun) {
                self.make_parents(&path).await?;
                begun = self.stream.put_with_stream(&path).await;
            }
            let mut transfer = begun.map_err(explain)?;
            transfer.write_all(&bytes).await.map_err(broken)?;
            transfer.finish().await.map_err(explain)?;
            // A server takes a broken transfer for a finished one, and appends to a file that is gone.
            let (size, due) = (self.stream.size(&path).await.map_err(explain)? as u64, offset + bytes.len() as u64);
            ensure!(size == due, "it has {size} bytes, and should have {due}");
            Ok(())
        };
        within(limit, writing).await
    }

    /// A refusal does not tell whether the directory is there already.
    async fn make_parents(&mut self, path: &str) -> Result<()> {
        for parent in parents(path) {
            match self.stream.mkdir(parent).await {
                Ok(()) | Err(FtpError::UnexpectedResponse(_)) => {}
                Err(error) => return Err(explain(error)),
            }
        }
        Ok(())
    }

    /// Most servers replace a file without asking, and some never do.
    pub async fn rename(&mut self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        let (is_taken, from, to) = (self.version(to).await?.is_some(), self.absolute(from), self.absolute(to));
        if is_taken && !may_replace {
            return Ok(false);
        }
        let (limit, renaming) = (self.timeout, async {
            let mut renamed = self.stream.rename(&from, &to).await;
            if is_refused(&renamed) && self.stream.size(&from).await.is_ok() {
                // The refusal may have another cause, so what is there is kept until the new file has its place.
                let aside = format!("{from}.old");
                match is_taken {
                    true => self.stream.rename(&to, &aside).await.map_err(explain)?,
                    false => self.make_parents(&to).await?,
                }
                renamed = self.stream.rename(&from, &to).await;
                match (is_taken, renamed.is_ok()) {
                    (true, true) => self.stream.rm(&aside).await.map_err(explain)?,
                    (true, false) => self.stream.rename(&aside, &to).await.map_err(explain)?,
                    (false, _) => {}
                }
            }
            renamed.map(|()| true).map_err(explain)
        });
        within(limit, renaming).await
    }

    pub async fn remove(&mut self, path: &str) -> Result<()> {
        let absolute = self.absolute(path);
        let removed = within(self.timeout, async { Ok(self.stream.rm(absolute).await) }).await?;
        if is_refused(&removed) && self.version(path).await?.is_none() { Ok(()) } else { removed.map_err(explain) }
    }
}
