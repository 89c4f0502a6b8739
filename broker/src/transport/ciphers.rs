//! The cipher suites that clients can be offered, by the names that OpenSSL and RabbitMQ give them.

use rustls::SupportedCipherSuite;
use rustls::crypto::ring::cipher_suite::*;

use super::TlsVersion;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cipher(SupportedCipherSuite);

impl Cipher {
    pub fn named(name: &str) -> Option<Self> {
        Some(Self(match name {
            "TLS_AES_256_GCM_SHA384" => TLS13_AES_256_GCM_SHA384,
            "TLS_AES_128_GCM_SHA256" => TLS13_AES_128_GCM_SHA256,
            "TLS_CHACHA20_POLY1305_SHA256" => TLS13_CHACHA20_POLY1305_SHA256,
            "ECDHE-ECDSA-AES256-GCM-SHA384" => TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
            "ECDHE-ECDSA-AES128-GCM-SHA256" => TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
            "ECDHE-ECDSA-CHACHA20-POLY1305" => TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
            "ECDHE-RSA-AES256-GCM-SHA384" => TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
            "ECDHE-RSA-AES128-GCM-SHA256" => TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
            "ECDHE-RSA-CHACHA20-POLY1305" => TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
            _ => return None,
        }))
    }

    pub fn version(self) -> TlsVersion {
        if self.0.tls13().is_some() { TlsVersion::V1_3 } else { TlsVersion::V1_2 }
    }

    pub(super) fn suite(self) -> SupportedCipherSuite {
        self.0
    }
}
