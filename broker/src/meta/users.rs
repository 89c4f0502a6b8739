//! Users and their passwords.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Name;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: Name,
    pub password: PasswordHash,
    pub tags: Vec<String>,
}

impl User {
    /// The user of a new cluster. Everyone knows its password, so it may log in from loopback only.
    pub const GUEST: &str = "guest";
}

/// RabbitMQ's form, so that hashes can move between the two: its `password_hash` is these 36 bytes in base64.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash {
    salt: [u8; 4],
    digest: [u8; 32],
}

impl PasswordHash {
    pub fn new(salt: [u8; 4], password: &[u8]) -> Self {
        Self { salt, digest: Sha256::new().chain_update(salt).chain_update(password).finalize().into() }
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        Self::new(self.salt, password).digest.ct_eq(&self.digest).into()
    }
}

impl std::fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("PasswordHash(..)")
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn the_hash_is_the_one_in_rabbitmqs_guide_to_passwords() {
        let hash = PasswordHash::new([0x90, 0x8D, 0xC6, 0x0A], b"test12");
        let exported = BASE64_STANDARD.encode([&hash.salt[..], &hash.digest].concat());
        assert_eq!(exported, "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR");
        assert!(hash.accepts(b"test12") && !hash.accepts(b"test13"));
    }
}
