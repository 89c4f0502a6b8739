//! What differs between operating systems. `unix/` and `windows/` have the same items, and `unix/` describes them.

#[cfg(unix)]
mod unix {
    pub mod files;
    pub mod net;
    pub mod process;
    pub mod terminal;
}
#[cfg(unix)]
pub use unix::*;

#[cfg(windows)]
mod windows {
    pub mod files;
    pub mod net;
    pub mod process;
    pub mod terminal;

    fn unsupported<T>(what: &str) -> std::io::Result<T> {
        Err(std::io::Error::new(std::io::ErrorKind::Unsupported, format!("{what} is not supported on Windows")))
    }
}
#[cfg(windows)]
pub use windows::*;
