//! The secret that admits a node or `leveretctl` to a cluster.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::{Home, draft};

const VARIABLES: [&str; 2] = ["LEVERET_COOKIE", "RABBITMQ_ERLANG_COOKIE"];
/// Whoever can reach the cluster port can test guesses offline.
const MIN_CHARACTERS: usize = 20;

pub struct Cookie(String);

#[derive(Debug, thiserror::Error)]
pub enum CookieError {
    #[error("the cookie in {0} is too short: it needs {MIN_CHARACTERS} characters or more")]
    TooShort(String),
    #[error("cannot read the cookie {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("cannot create the cookie {0}: {1}; set LEVERET_HOME to a folder that this user can write to")]
    Unwritable(PathBuf, io::Error),
}

impl Cookie {
    /// `source` says where the text came from, for the error.
    pub fn new(text: &str, source: &str) -> Result<Self, CookieError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.chars().count() < MIN_CHARACTERS {
            return Err(CookieError::TooShort(source.to_owned()));
        }
        Ok(Self(text.to_owned()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Home {
    /// `$LEVERET_COOKIE`, `$RABBITMQ_ERLANG_COOKIE`, or the home's cookie file.
    pub fn cookie(&self) -> Result<Cookie, CookieError> {
        let given = VARIABLES.into_iter().find_map(|name| Some(Cookie::new(&env::var(name).ok()?, name)));
        given.unwrap_or_else(|| read(&self.cookie_path()))
    }

    /// Like [`Self::cookie`], but makes the file if there is none. Nodes that start at once all get the same.
    pub fn cookie_or_create(&self) -> Result<Cookie, CookieError> {
        match self.cookie() {
            Err(CookieError::Unreadable(path, error)) if error.kind() == io::ErrorKind::NotFound => {
                self.create_cookie().map_err(|error| CookieError::Unwritable(path.clone(), error))?;
                read(&path)
            }
            found => found,
        }
    }

    fn create_cookie(&self) -> io::Result<()> {
        let text: String = rand::random::<[u8; 32]>().iter().map(|byte| format!("{byte:02x}")).collect();
        let file = draft(&self.path, &format!("{text}\n"))?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(self.cookie_path()) {
            Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => Err(refused.error),
            _ => leveret_storage::sync_folder(&self.path),
        }
    }

    fn cookie_path(&self) -> PathBuf {
        self.path.join("cookie")
    }
}

fn read(path: &Path) -> Result<Cookie, CookieError> {
    let text = fs::read_to_string(path).map_err(|error| CookieError::Unreadable(path.to_owned(), error))?;
    Cookie::new(&text, &path.display().to_string())
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn nodes_that_start_at_once_agree_on_a_private_cookie() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path().join("new"));
        let gate = Barrier::new(8);
        let start = || {
            gate.wait();
            home.create_cookie().unwrap();
            read(&home.cookie_path()).unwrap().0
        };
        let cookies = thread::scope(|scope| [(); 8].map(|()| scope.spawn(start)).map(|node| node.join().unwrap()));

        assert!(cookies.iter().all(|cookie| cookie.len() == 64 && *cookie == cookies[0]));
        assert_eq!(fs::metadata(home.cookie_path()).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
    }

    #[test]
    fn white_space_does_not_count() {
        assert!(Cookie::new("nineteen-characters \r\n", "a test").is_err());
        assert_eq!(Cookie::new("twenty-characters-ok\r\n", "a test").unwrap().0, "twenty-characters-ok");
    }
}
