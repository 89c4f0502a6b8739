//! The folder that the nodes of one machine share: their cookie, their data and the list of their names.

mod cookie;
mod name;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub use cookie::{Cookie, CookieError};
pub use name::{BadName, NodeName, join_host_port, short_host_name};
use tempfile::NamedTempFile;

#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
}

/// Where a node of this home listened when it last started.
#[derive(Debug, PartialEq, Eq)]
pub struct Registration {
    pub name: NodeName,
    pub address: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
#[error("this user has no data directory; set LEVERET_HOME")]
pub struct NoHome;

impl Home {
    /// `$LEVERET_HOME`, or `leveret` in the platform's data directory.
    pub fn locate() -> Result<Self, NoHome> {
        let chosen = env::var_os("LEVERET_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        chosen.or_else(|| Some(dirs::data_local_dir()?.join("leveret"))).map(Self::at).ok_or(NoHome)
    }

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The data folder of a node that was not given another.
    pub fn data_dir(&self, node: &NodeName) -> PathBuf {
        self.path.join("nodes").join(node.short())
    }

    /// Lets the other users of this home find a node by name. It writes only what is new, as the disk may be full.
    pub fn register(&self, registration: &Registration) -> io::Result<()> {
        if self.registration(registration.name.short()).as_ref() == Some(registration) {
            return Ok(());
        }
        let line = format!("{} {}\n", registration.name, registration.address);
        draft(&self.names_dir(), &line)?.persist(self.names_dir().join(registration.name.short()))?;
        Ok(())
    }

    /// The registered address of the node, unless `node` points to another machine or names a port.
    pub fn find(&self, node: &NodeName) -> Option<SocketAddr> {
        let registration = self.registration(node.short())?;
        let is_here = node.host() == registration.name.host() || node.is_on_this_machine();
        (is_here && node.port().is_none()).then_some(registration.address)
    }

    /// The short names of all nodes that have run in this home, sorted.
    pub fn known_names(&self) -> Vec<String> {
        let files = fs::read_dir(self.names_dir()).into_iter().flatten().flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| name.parse::<NodeName>().is_ok()).collect();
        names.sort();
        names
    }

    pub(crate) fn registration(&self, short_name: &str) -> Option<Registration> {
        let line = fs::read_to_string(self.names_dir().join(short_name)).ok()?;
        let (name, address) = line.trim().split_once(' ')?;
        Some(Registration { name: name.parse().ok()?, address: address.parse().ok()? })
    }

    fn names_dir(&self) -> PathBuf {
        self.path.join("names")
    }
}

/// A complete file that only this user can read, to be moved into place so that nobody sees half of it.
fn draft(dir: &Path, text: &str) -> io::Result<NamedTempFile> {
    fs::create_dir_all(dir)?;
    // Its error would name the temporary file, which means nothing to the reader.
    let mut file = NamedTempFile::new_in(dir).map_err(|error| io::Error::from(error.kind()))?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registered_node_is_found_unless_the_name_points_elsewhere() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path());
        let address = "127.0.0.1:25673".parse().unwrap();
        home.register(&Registration { name: "node2@old-host".parse().unwrap(), address }).unwrap();

        let find = |name: &str| home.find(&name.parse().unwrap());
        for here in ["node2", "node2@old-host", "node2@localhost", &format!("node2@{}", short_host_name())] {
            assert_eq!(find(here), Some(address), "{here}");
        }
        for elsewhere in ["node3", "node2@far.example", "node2@old-host:25999"] {
            assert_eq!(find(elsewhere), None, "{elsewhere}");
        }
        assert_eq!(home.known_names(), ["node2"]);
    }
}
