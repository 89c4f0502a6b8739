//! Telling where a browser's request comes from. A browser sends the password that it holds along with whatever any
//! page makes it ask.

use std::net::{IpAddr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};

/// The address alone is not enough: a web page can point its own host name at 127.0.0.1 and have a local browser log
/// in with the well-known password. A browser always names the host, so a request without one is not from a page.
pub fn is_local(address: SocketAddr, headers: &HeaderMap) -> bool {
    let is_loopback = |ip: IpAddr| ip.to_canonical().is_loopback();
    let names_loopback = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback)
    };
    is_loopback(address.ip())
        && headers.get(header::HOST).is_none_or(|host| Authority::try_from(host.as_bytes()).is_ok_and(names_loopback))
}

/// Browsers say so themselves, except over plain HTTP to another machine. There the page's origin tells. Other
/// clients send neither header.
pub fn is_from_another_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.get(header::ORIGIN).is_some_and(|origin| {
        let page = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        let hosts = page.zip(headers.get(header::HOST));
        !hosts.is_some_and(|((_, page), own)| own.as_bytes().eq_ignore_ascii_case(page.as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_local_when_both_its_peer_and_its_host_name_are() {
        for (peer, host, expected) in [
            ("127.0.0.1:9", "localhost:15672", true),
            ("127.0.0.1:9", "127.0.0.1", true),
            ("[::1]:9", "[::1]:15672", true),
            ("[::ffff:127.0.0.1]:9", "LOCALHOST", true),
            ("127.0.0.1:9", "localhost.example:15672", false),
            ("127.0.0.1:9", "127.0.0.1.example", false),
            ("127.0.0.1:9", "", false),
            ("192.0.2.1:9", "localhost", false),
        ] {
            let headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
            assert_eq!(is_local(peer.parse().unwrap(), &headers), expected, "{peer} asks for {host}");
        }
    }
}
