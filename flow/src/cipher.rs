//! Authenticated encryption of bodies.
//!
//! A sealed body is the byte 1, a random salt, and the output of AES-256-GCM with a nonce of zeros. Its key is the
//! HMAC-SHA256 of those first bytes. With random nonces alone, a busy flow would wear one key out within a day.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

const VERSION: u8 = 1;
const HEAD_BYTES: usize = 1 + 24;

pub struct Cipher(hmac::Key);

impl Cipher {
    pub fn new(key: &str) -> Result<Self> {
        let key = BASE64_STANDARD.decode(key.trim()).ok().filter(|key| key.len() == 32);
        let key = key.context("it must be 32 bytes in base64: make one with `openssl rand -base64 32`")?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &key)))
    }

    pub fn seal(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let mut sealed = Vec::with_capacity(HEAD_BYTES + plain.len() + AES_256_GCM.tag_len());
        sealed.resize(HEAD_BYTES, VERSION);
        SystemRandom::new().fill(&mut sealed[1..]).ok().context("the system gives no random numbers")?;
        sealed.extend_from_slice(plain);
        let (head, text) = sealed.split_at_mut(HEAD_BYTES);
        let tag = self.key(head).and_then(|key| key.seal_in_place_separate_tag(nonce(), Aad::empty(), text).ok());
        sealed.extend_from_slice(tag.context("the body cannot be encrypted")?.as_ref());
        Ok(sealed)
    }

    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (head, mut text) = sealed.split_at_checked(HEAD_BYTES).map(|(head, text)| (head, text.to_vec()))?;
        let length = self.key(head)?.open_in_place(nonce(), Aad::empty(), &mut text).ok()?.len();
        text.truncate(length);
        Some(text)
    }

    fn key(&self, head: &[u8]) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, hmac::sign(&self.0, head).as_ref()).ok().map(LessSafeKey::new)
    }
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

    #[test]
    fn it_opens_what_another_library_sealed() {
        let sealed =
            BASE64_STANDARD.decode("AWRlZmdoaWprbG1ub3BxcnN0dXZ3eHl6eyLKyu2OH5e0eVIVqH+ytWNfZ6Wn0bYb").unwrap();
        assert_eq!(Cipher::new(KEY).unwrap().open(&sealed).unwrap(), b"order 7");
    }

    #[test]
    fn no_two_sealings_are_alike_and_every_change_is_noticed() {
        let cipher = Cipher::new(KEY).unwrap();
        let sealed = cipher.seal(b"order 7").unwrap();
        assert_eq!(cipher.open(&sealed).unwrap(), b"order 7");
        assert_ne!(cipher.seal(b"order 7").unwrap()[HEAD_BYTES..], sealed[HEAD_BYTES..]);
        for place in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[place] ^= 1;
            assert_eq!((cipher.open(&changed), cipher.open(&sealed[..place])), (None, None));
        }
    }
}
