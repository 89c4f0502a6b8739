//! What is read out of certificates, beyond what TLS checks.

use std::net::IpAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use rustls::pki_types::CertificateDer;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Tag, Tagged};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::Name;
use x509_cert::{Certificate, TbsCertificate};

/// The part of a client's certificate that names its user.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LoginFrom {
    #[default]
    DistinguishedName,
    CommonName,
    /// The one with this index, from 0, among those of its type.
    AlternativeName(AlternativeName, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlternativeName {
    Dns,
    Ip,
    Email,
    Uri,
}

impl LoginFrom {
    pub(crate) fn user(self, certificate: &[u8]) -> Option<String> {
        let certificate = parse(certificate)?;
        let user = match self {
            Self::DistinguishedName => distinguished_name(&certificate.subject),
            Self::CommonName => common_name(&certificate.subject)?,
            Self::AlternativeName(kind, index) => {
                let (_, SubjectAltName(names)) = certificate.get().ok()??;
                names.iter().filter_map(|name| kind.text(name)).nth(index)?
            }
        };
        Some(user).filter(|user| !user.is_empty())
    }
}

impl AlternativeName {
    fn text(self, name: &GeneralName) -> Option<String> {
        match (self, name) {
            (Self::Dns, GeneralName::DnsName(text))
            | (Self::Email, GeneralName::Rfc822Name(text))
            | (Self::Uri, GeneralName::UniformResourceIdentifier(text)) => Some(text.to_string()),
            (Self::Ip, GeneralName::IpAddress(octets)) => {
                let four = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
                let ip = four.or_else(|_| <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from));
                Some(ip.ok()?.to_string())
            }
            _ => None,
        }
    }
}

/// RFC 4514, with RabbitMQ's name for an e-mail address.
fn distinguished_name(name: &Name) -> String {
    let parts = name.0.iter().rev().map(|part| match part.to_string() {
        part if part.starts_with("EMAIL=") => part.replacen("EMAIL", "EMAILADDRESS", 1),
        part => part,
    });
    parts.collect::<Vec<_>>().join(",")
}

/// Like RabbitMQ, it joins several with commas.
fn common_name(name: &Name) -> Option<String> {
    let attributes = name.0.iter().flat_map(|part| part.0.iter()).filter(|attribute| attribute.oid == COMMON_NAME);
    let texts = attributes.map(|attribute| match attribute.value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::TeletexString => {
            str::from_utf8(attribute.value.value()).ok()
        }
        _ => None,
    });
    Some(texts.collect::<Option<Vec<_>>>()?.join(","))
}

/// Appends the intermediate certificates that are among `authorities`, where RabbitMQ's users may keep them.
pub(super) fn complete_chain(chain: &mut Vec<CertificateDer<'static>>, authorities: &[CertificateDer<'static>]) {
    while let Some(last) = chain.last().and_then(|last| parse(last))
        && let Some(issuer) = authorities.iter().find(|candidate| {
            !chain.contains(candidate)
                && parse(candidate).is_some_and(|it| it.subject == last.issuer && it.subject != it.issuer)
        })
    {
        chain.push(issuer.clone());
    }
}

pub(super) fn expiry(certificate: &[u8]) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(parse(certificate)?.validity.not_after.to_unix_duration())
}

fn parse(certificate: &[u8]) -> Option<TbsCertificate> {
    Some(Certificate::from_der(certificate).ok()?.tbs_certificate)
}
