//! Passwords in RabbitMQ's form, so that hashes can move between the two: `salt + hash(salt + password)`.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::Md5;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use crate::Error;

const SALT_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hashing {
    #[default]
    #[serde(rename = "rabbit_password_hashing_sha256", alias = "SHA256")]
    Sha256,
    #[serde(rename = "rabbit_password_hashing_sha512", alias = "SHA512")]
    Sha512,
    #[serde(rename = "rabbit_password_hashing_md5", alias = "MD5")]
    Md5,
}

/// The default accepts no password.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash {
    hashing: Hashing,
    salted: Vec<u8>,
}

impl Hashing {
    fn salted(self, salt: [u8; SALT_BYTES], password: &[u8]) -> Vec<u8> {
        fn with<D: Digest>(salt: &[u8], password: &[u8]) -> Vec<u8> {
            [salt, &D::new().chain_update(salt).chain_update(password).finalize()].concat()
        }
        match self {
            Self::Sha256 => with::<Sha256>(&salt, password),
            Self::Sha512 => with::<Sha512>(&salt, password),
            Self::Md5 => with::<Md5>(&salt, password),
        }
    }
}

impl PasswordHash {
    /// With a random salt. As in RabbitMQ, an empty password lets nobody in.
    pub fn new(hashing: Hashing, password: &[u8]) -> Self {
        let salted = if password.is_empty() { Vec::new() } else { hashing.salted(rand::random(), password) };
        Self { hashing, salted }
    }

    /// RabbitMQ's `password_hash`. Old exports name no algorithm, and then the length tells it.
    pub fn from_base64(hashing: Option<Hashing>, text: &str) -> Result<Self, Error> {
        let salted =
            BASE64_STANDARD.decode(text).map_err(|_| Error::precondition_failed("password_hash is not base64"))?;
        let fits = |candidate: &Hashing| {
            hashing.is_none_or(|named| named == *candidate)
                && [0, candidate.salted([0; SALT_BYTES], b"").len()].contains(&salted.len())
        };
        match [Hashing::Sha256, Hashing::Sha512, Hashing::Md5].into_iter().find(fits) {
            Some(hashing) => Ok(Self { hashing, salted }),
            None => Err(Error::precondition_failed("password_hash has the wrong length for its hashing_algorithm")),
        }
    }

    pub fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.salted)
    }

    pub fn hashing(&self) -> Hashing {
        self.hashing
    }

    pub fn is_set(&self) -> bool {
        !self.salted.is_empty()
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let salt = self.salted.first_chunk().copied().unwrap_or_default();
        bool::from(self.hashing.salted(salt, password).ct_eq(&self.salted)) && !password.is_empty()
    }
}

impl std::fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("PasswordHash(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM_THE_GUIDE: &str = "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR";

    #[test]
    fn the_hash_in_rabbitmqs_guide_to_passwords_is_understood() {
        let hash = PasswordHash::from_base64(None, FROM_THE_GUIDE).unwrap();
        assert!(hash.accepts(b"test12") && !hash.accepts(b"test13"));
        assert_eq!((hash.hashing(), &*hash.to_base64()), (Hashing::Sha256, FROM_THE_GUIDE));
        assert!(PasswordHash::from_base64(Some(Hashing::Sha512), FROM_THE_GUIDE).is_err());
    }

    #[test]
    fn without_a_password_nobody_is_let_in() {
        for hash in [PasswordHash::new(Hashing::Sha512, b""), PasswordHash::from_base64(None, "").unwrap()] {
            assert!(!hash.is_set() && !hash.accepts(b"") && !hash.accepts(b"x"));
        }
    }
}
