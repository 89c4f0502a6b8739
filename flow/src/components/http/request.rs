//! From the settings and a message to a request, and from a redirect to the next. Nothing here does I/O.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method as Verb, StatusCode};
use percent_encoding::{percent_decode_str, percent_encode};
use url::{Position, Url};

use super::{Http, Method};
use crate::component::Message;
use crate::components::http_headers;
use crate::text::RESERVED_IN_URLS;

/// They say where a request goes and where it ends.
const FRAMING: [HeaderName; 5] =
    [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION, header::UPGRADE];
/// The most that the HTTP library takes.
const LONGEST_URL: usize = 65_534;
const MOST_HEADERS: usize = 100;

#[derive(Clone)]
pub struct Request {
    pub method: Verb,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

impl Http {
    /// The URL up to its first placeholder, which settles the host.
    pub(super) fn base_url(&self) -> Result<Url> {
        let prefix = self.url.prefix();
        let is_settled = prefix.split_once("://").is_some_and(|(_, rest)| {
            let after_slashes = rest.trim_start_matches(|it: char| "/\\".contains(it) || it.is_control());
            after_slashes.contains(['/', '?'])
        });
        ensure!(
            self.url.literal().is_some() || is_settled,
            "a message cannot choose the host; placeholders may come after the `/` that follows it"
        );
        let url = Url::parse(prefix).context("expected a URL such as https://example.com/path")?;
        check_url(&url).map(|()| url)
    }

    pub(super) fn check_request(&self, has_input: bool) -> Result<()> {
        self.base_url().context("url")?;
        ensure!(self.body.is_none() || has_body(&self.verb(has_input)), "body needs the method POST, PUT or PATCH");
        ensure!(
            self.headers.len() + self.secret_headers.len() <= MOST_HEADERS,
            "over {MOST_HEADERS} headers are given"
        );
        let mut seen = Vec::new();
        for text in self.headers.keys().chain(self.secret_headers.keys()) {
            let name = http_headers::name(text)?;
            ensure!(!FRAMING.contains(&name), "the header {text} cannot be set");
            ensure!(name != header::AUTHORIZATION, "give the header {text} in the setting authorization, a secret");
            ensure!(!seen.contains(&name), "the header {text} is given twice");
            seen.push(name);
        }
        self.add_secrets(&mut HeaderMap::new())
    }

    /// An error is the message's fault.
    pub(super) fn request(&self, message: &Message, has_input: bool) -> Result<Request> {
        let (method, url, mut headers) =
            (self.verb(has_input), self.url_for(message).context("url")?, HeaderMap::new());
        for (name, template) in &self.headers {
            let value = template.render(message).and_then(|text| header_value(&text));
            headers.insert(http_headers::name(name)?, value.with_context(|| format!("the header {name}"))?);
        }
        self.add_secrets(&mut headers)?;
        let body = match &self.body {
            _ if !has_body(&method) => None,
            Some(template) => {
                let mut body = Vec::new();
                template.render_into(message, &mut body).context("body")?;
                Some(body.into())
            }
            None => {
                http_headers::add_content_of(message, &mut headers);
                Some(message.body.clone())
            }
        };
        Ok(Request { method, url, headers, body })
    }

    fn url_for(&self, message: &Message) -> Result<Url> {
        let text = self.url.render_escaped(message, |value, out| {
            let begins_segment = out.ends_with(b"/") && !out.contains(&b'?');
            ensure!(!(begins_segment && value.is_empty()), "a placeholder leaves a part of its path empty");
            out.extend(percent_encode(value, RESERVED_IN_URLS).flat_map(str::bytes));
            Ok(())
        })?;
        // No encoding of these keeps a server from going up a level.
        let path = percent_decode_str(text.split(['?', '#']).next().unwrap_or_default()).decode_utf8_lossy();
        ensure!(
            !path.split(['/', '\\']).any(|segment| segment == "." || segment == ".."),
            "its path has a `.` or `..` in it"
        );
        let url = Url::parse(&text)?;
        check_url(&url).map(|()| url)
    }

    fn add_secrets(&self, headers: &mut HeaderMap) -> Result<()> {
        let named = self.secret_headers.iter().map(|(name, secret)| (name.as_str(), secret));
        for (name, secret) in named.chain(self.authorization.iter().map(|secret| ("authorization", secret))) {
            let mut value = header_value(secret.expose().trim()).with_context(|| format!("the secret for {name}"))?;
            value.set_sensitive(true);
            headers.insert(http_headers::name(name)?, value);
        }
        Ok(())
    }

    fn verb(&self, has_input: bool) -> Verb {
        match self.method.unwrap_or(if has_input { Method::Post } else { Method::Get }) {
            Method::Get => Verb::GET,
            Method::Head => Verb::HEAD,
            Method::Post => Verb::POST,
            Method::Put => Verb::PUT,
            Method::Patch => Verb::PATCH,
            Method::Delete => Verb::DELETE,
        }
    }
}

impl Request {
    /// Without the query, where keys are often put.
    pub fn address(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    pub fn redirected(mut self, status: StatusCode, location: &HeaderValue) -> Result<Self> {
        let url = self.url.join(str::from_utf8(location.as_bytes())?)?;
        check_url(&url)?;
        ensure!(url.scheme() == "https" || self.url.scheme() == "http", "it leads from https to http");
        match status.as_u16() {
            307 | 308 => {}
            _ if matches!(self.method, Verb::GET | Verb::HEAD) => {}
            303 => (self.method, self.body) = (Verb::GET, None),
            // A browser would go on with GET, and the message would seem to have arrived.
            _ => bail!("it does not keep the method; set url to the new place"),
        }
        let is_same_origin = url.origin() == self.url.origin();
        let stays = |name: &HeaderName| match *name {
            header::CONTENT_TYPE | header::CONTENT_ENCODING => self.body.is_some(),
            header::ACCEPT | header::IF_NONE_MATCH | header::IF_MODIFIED_SINCE => true,
            _ => is_same_origin,
        };
        let headers = self.headers.iter().filter(|(name, _)| stays(name));
        let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self { url, headers, ..self })
    }
}

fn has_body(method: &Verb) -> bool {
    matches!(*method, Verb::POST | Verb::PUT | Verb::PATCH)
}

fn check_url(url: &Url) -> Result<()> {
    ensure!(["http", "https"].contains(&url.scheme()), "it must begin with http:// or https://");
    let has_login = !url.username().is_empty() || url.password().is_some();
    ensure!(!has_login, "a login in a URL is no secret; give it in the setting authorization");
    ensure!(url.as_str().len() <= LONGEST_URL, "it is longer than {LONGEST_URL} bytes");
    Ok(())
}

fn header_value(text: &str) -> Result<HeaderValue> {
    HeaderValue::from_bytes(text.as_bytes()).ok().context("it holds a line break or another control character")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::component::Headers;

    fn request(settings: Value, value: &str) -> Result<Request> {
        let http: Http = from_value(settings)?;
        http.check_request(true)?;
        http.request(&Message::new("body").with_headers(Headers::default().text("x", value)), true)
    }

    #[test]
    fn a_message_chooses_neither_the_host_nor_the_level_nor_another_header() {
        let urls = "${x} http://${x}/ http://a.example${x} http://a.example:${x}/ http:///${x} http:///a.example${x} \
            http:${x} ftp://a.example/ http://ann:pw@a.example/ a.example/path";
        for url in urls.split(' ') {
            assert!(request(json!({ "url": url }), "80").is_err(), "{url}");
        }
        for value in ["..", "../admin", "a\\..", ""] {
            assert!(request(json!({ "url": "http://a.example/orders/${x}/items" }), value).is_err(), "{value}");
        }
        assert!(request(json!({ "url": "http://a.example/orders/${x}${x}" }), ".").is_err());
        assert!(request(json!({ "url": "http://a.example", "headers": { "a": "${x}" } }), "1\r\nb: 2").is_err());
        assert!(request(json!({ "url": "http://a.example", "headers": { "Host": "${x}" } }), "b.example").is_err());
    }

    #[test]
    fn a_redirect_takes_no_secret_elsewhere_and_loses_no_body() {
        let settings = json!({ "url": "https://a.example/a", "authorization": "s", "secret_headers": { "key": "s" } });
        let follow = |status, to| {
            let status = StatusCode::from_u16(status).unwrap();
            let next = request(settings.clone(), "").unwrap().redirected(status, &HeaderValue::from_static(to)).ok()?;
            Some((next.method, next.body.is_some(), next.headers.len()))
        };
        assert_eq!(follow(307, "/b"), Some((Verb::POST, true, 2)));
        assert_eq!(follow(308, "https://a.example:444/"), Some((Verb::POST, true, 0)));
        assert_eq!(follow(303, "//b.example/"), Some((Verb::GET, false, 0)));
        assert_eq!([follow(302, "/b"), follow(307, "http://a.example/"), follow(307, "file:///a")], [None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_value_stays_in_its_segment_and_its_parameter(value in "[/\\\\?#&=%@:+ 2eé\r\n]{3,9}") {
            let url = request(json!({ "url": "http://a.example/a/${x}/b?q=${x}" }), &value).unwrap().url;
            let decode = |text| percent_decode_str(text).decode_utf8_lossy();
            prop_assert_eq!(Vec::from_iter(url.path_segments().unwrap().map(decode)), ["a", &value, "b"]);
            prop_assert_eq!(Vec::from_iter(url.query_pairs()), [("q".into(), (&value).into())]);
            prop_assert_eq!(url.host_str(), Some("a.example"));
        }
    }
}
