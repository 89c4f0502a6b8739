//! Operations on files over one SFTP channel, which carries many requests at once.

use anyhow::{Context, Error, Result, ensure};
use bytes::{BufMut, Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use leveret_flow::allow::Allowed;
use leveret_flow::net::{Unreachable, within};
use leveret_flow::store::{Entry, Page};
use russh::client::Handle;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::{Config, RawSftpSession};
use russh_sftp::extensions::{FSYNC, LIMITS};
use russh_sftp::protocol::{FileAttributes, FileType, OpenFlags, Packet, StatusCode};

use super::Sftp;
use super::login::{Known, connect_to, log_in};
use crate::stores::{check_count, denied, link, parents, version, whole_page};

const REPLACE: &str = "posix-rename@openssh.com";
/// What every server takes in one request.
const USUAL_CHUNK: u64 = 32 << 10;
const LARGEST_CHUNK: u64 = 128 << 10;
/// Of one transfer. Each request has to be answered within the timeout, however slow the line.
const BYTES_IN_FLIGHT: usize = 2 << 20;

pub struct Session {
    connection: Handle<Known>,
    raw: RawSftpSession,
    chunk: usize,
    can_sync: bool,
    can_replace: bool,
}

fn has_status<T>(result: &Result<T, SftpError>, code: StatusCode) -> bool {
    matches!(result, Err(SftpError::Status(status)) if status.status_code == code)
}

/// All but a status means that the session is of no more use.
fn explain(error: SftpError) -> Error {
    match error {
        SftpError::Status(status) => anyhow::anyhow!("the server answers: {}", status.error_message),
        SftpError::Timeout => Unreachable("the server gives no answer in time".to_owned()).into(),
        _ => Unreachable("the connection is broken".to_owned()).into(),
    }
}

fn entry(attributes: &FileAttributes) -> Option<Entry> {
    // A server need not tell the permissions, and with them the type.
    match attributes.permissions.map_or(FileType::File, |_| attributes.file_type()) {
        FileType::Dir => Some(Entry::Directory),
        FileType::Symlink => Some(link()),
        FileType::Other => None,
        FileType::File => Some(match attributes.size {
            Some(size) => Entry::File(version(size, attributes.mtime.unwrap_or(0).into(), 0)),
            None => Entry::Unusable("the server does not tell its size".to_owned()),
        }),
    }
}

impl Session {
    pub async fn open(settings: &Sftp, allowed: &Allowed) -> Result<Self> {
        let opening = async {
            let mut connection = connect_to(settings, allowed).await?;
            log_in(&mut connection, settings).await?;
            let channel = connection.channel_open_session().await?;
            channel.request_subsystem(true, "sftp").await?;
            let config = Config { request_timeout_secs: settings.timeout.0.as_secs().max(1), ..Config::default() };
            let raw = RawSftpSession::new_with_config(channel.into_stream(), config);
            let extensions = raw.init().await.map_err(explain).context("the server has no SFTP")?.extensions;
            let limits = if extensions.contains_key(LIMITS) { raw.limits().await.ok() } else { None };
            let most = limits.map(|it| it.max_read_len.min(it.max_write_len)).filter(|most| *most > 0);
            let (can_sync, can_replace) = (extensions.contains_key(FSYNC), extensions.contains_key(REPLACE));
            Ok(Self {
                connection,
                raw,
                chunk: most.unwrap_or(USUAL_CHUNK).min(LARGEST_CHUNK) as usize,
                can_sync,
                can_replace,
            })
        };
        within(settings.timeout, opening).await.context(Unreachable("SFTP".to_owned()))
    }

    pub fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    pub async fn real_path(&self, path: &str) -> Result<String> {
        let found = self.raw.realpath(path).await.map_err(explain)?.files.into_iter().next();
        Ok(found.context("the server names no path")?.filename)
    }

    /// A link is not followed.
    pub async fn look(&self, path: &str) -> Result<Option<Entry>> {
        match self.raw.lstat(path).await {
            missing if has_status(&missing, StatusCode::NoSuchFile) => Ok(None),
            found => Ok(entry(&found.map_err(explain)?.attrs)),
        }
    }

    pub async fn list(&self, directory: &str) -> Result<Page> {
        let (handle, mut entries) = (self.raw.opendir(directory).await.map_err(explain)?.handle, Vec::new());
        let listing = async {
            loop {
                let files = match self.raw.readdir(&handle).await {
                    end if has_status(&end, StatusCode::Eof) => return Ok(()),
                    more => more.map_err(explain)?.files,
                };
                if files.is_empty() {
                    return Ok(());
                }
                entries.extend(files.into_iter().filter_map(|file| Some((file.filename, entry(&file.attrs)?))));
                check_count(entries.len())?;
            }
        };
        let listed = listing.await;
        self.close(handle, listed).await.and_then(|()| whole_page(entries))
    }

    pub async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        let handle = match self.raw.open(path, OpenFlags::READ, FileAttributes::empty()).await {
            refused if has_status(&refused, StatusCode::PermissionDenied) => return Err(denied("permission denied")),
            opened => opened.map_err(explain)?.handle,
        };
        let reading = async {
            let (starts, mut bytes) = (stream::iter((0..length).step_by(self.chunk)), BytesMut::with_capacity(length));
            let chunks =
                starts.map(|start| self.read_chunk(&handle, offset + start as u64, self.chunk.min(length - start)));
            let mut chunks = std::pin::pin!(chunks.buffered(self.requests_in_flight()));
            while let Some(chunk) = chunks.try_next().await? {
                bytes.extend_from_slice(&chunk);
                if chunk.len() < self.chunk {
                    break;
                }
            }
            Ok(bytes.freeze())
        };
        let read = reading.await;
        self.close(handle, read).await
    }

    /// A server may give less than it is asked for.
    async fn read_chunk(&self, handle: &str, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let more = match self.raw.read(handle, offset + bytes.len() as u64, (length - bytes.len()) as u32).await {
                end if has_status(&end, StatusCode::Eof) => break,
                more => more.map_err(explain)?.data,
            };
            ensure!((1..=length - bytes.len()).contains(&more.len()), "the server gives what was not asked for");
            if bytes.is_empty() { bytes = more } else { bytes.extend(more) }
        }
        Ok(bytes)
    }

    /// At offset 0 the file is made, and must not be there.
    pub async fn write(&self, path: &str, offset: u64, bytes: Bytes) -> Result<()> {
        let flags =
            if offset == 0 { OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE } else { OpenFlags::WRITE };
        let mut opened = self.raw.open(path, flags, FileAttributes::empty()).await;
        if offset == 0 && has_status(&opened, StatusCode::Failure) && self.raw.remove(path).await.is_ok() {
            opened = self.raw.open(path, flags, FileAttributes::empty()).await;
        }
        let handle = opened.map_err(explain)?.handle;
        let writing = async {
            let chunk_at = |start: usize| bytes[start..bytes.len().min(start + self.chunk)].to_vec();
            let starts = stream::iter((0..bytes.len()).step_by(self.chunk));
            let writes = starts.map(|start| self.raw.write(&handle, offset + start as u64, chunk_at(start)));
            writes.buffered(self.requests_in_flight()).try_for_each(|_| async { Ok(()) }).await?;
            if self.can_sync { self.raw.fsync(&handle).await.map(drop) } else { Ok(()) }
        };
        let written = writing.await.map_err(explain);
        self.close(handle, written).await
    }

    /// False if the server cannot.
    pub async fn truncate(&self, path: &str, length: u64) -> Result<bool> {
        match self.raw.setstat(path, FileAttributes { size: Some(length), ..FileAttributes::empty() }).await {
            Err(SftpError::Status(_)) => Ok(false),
            Err(error) => Err(explain(error)),
            Ok(_) => Ok(matches!(self.look(path).await?, Some(Entry::File(version)) if version.size == length)),
        }
    }

    pub async fn make_parents(&self, path: &str) -> Result<()> {
        for parent in parents(path) {
            if has_status(&self.raw.stat(parent).await, StatusCode::NoSuchFile) {
                let made = self.raw.mkdir(parent, FileAttributes::empty()).await;
                // Another transfer may have made it meanwhile.
                if made.is_err() && self.raw.stat(parent).await.is_err() {
                    made.map_err(explain).with_context(|| format!("cannot make the directory {parent:?}"))?;
                }
            }
        }
        Ok(())
    }

    pub async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        // The protocol forbids replacing, but some servers do it.
        let is_taken = self.look(to).await?.is_some();
        if is_taken && !may_replace {
            return Ok(false);
        }
        if is_taken && self.can_replace {
            let mut names = Vec::new();
            for name in [from, to] {
                names.put_u32(name.len() as u32);
                names.put_slice(name.as_bytes());
            }
            return match self.raw.extended(REPLACE, names).await.map_err(explain)? {
                Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(true),
                Packet::Status(status) => Err(explain(status.into())),
                _ => Err(explain(SftpError::UnexpectedPacket)),
            };
        }
        if is_taken {
            self.remove(to).await?;
        }
        self.raw.rename(from, to).await.map(|_| true).map_err(explain)
    }

    pub async fn remove(&self, path: &str) -> Result<()> {
        match self.raw.remove(path).await {
            missing if has_status(&missing, StatusCode::NoSuchFile) => Ok(()),
            removed => removed.map(drop).map_err(explain),
        }
    }

    /// Some servers report a failed write only here.
    async fn close<T>(&self, handle: String, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.is::<Unreachable>()) {
            return result;
        }
        let closed = self.raw.close(handle).await.map_err(explain);
        result.and_then(|value| closed.map(|_| value))
    }

    fn requests_in_flight(&self) -> usize {
        (BYTES_IN_FLIGHT / self.chunk).min(64)
    }
}
