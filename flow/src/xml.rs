//! XPath 1.0, on documents that cannot name other files or expand entities.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};
use uppsala::{Document, NodeKindTag, Parser, XPathEvaluator, XPathValue, XmlWriteOptions};

const MOST_NESTING: u32 = 64;
const MOST_NODES: usize = 1_000_000;
/// Of nodes, by one expression in one document.
const MOST_VISITS: usize = 10_000_000;
/// Of one tag. The parser compares each with each.
const MOST_ATTRIBUTES: usize = 1000;
const MOST_EXPRESSION_BYTES: usize = 1024;
const XML_NAMESPACE: (&str, &str) = ("xml", "http://www.w3.org/XML/1998/namespace");

/// Literals, axes, and prefixes, which it captures.
static TOKENS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|[\w.-]+::|([\p{L}_][\w.-]*):"#).expect("it is valid"));
/// Literals, and comparisons of a plain path with a constant, of which it captures the path and the rest.
static COMPARISONS: LazyLock<Regex> = LazyLock::new(|| {
    let (step, literal) = (r"@?(?:text\(\)|\*|[\p{L}_][\w.:-]*)", r#"'[^']*'|"[^"]*""#);
    let comparison = format!(r"([./]*{step}(?:/+{step})*)\s*((?:!=|[<>]=?)\s*(?:{literal}|-?[0-9.]+))");
    Regex::new(&format!("{literal}|{comparison}")).expect("it is valid")
});

pub fn parse(body: &[u8]) -> Result<Document<'_>> {
    let signs = memchr::memchr2_iter(b'<', b'=', body).count();
    ensure!(signs <= MOST_NODES, "the XML has more than {MOST_NODES} tags and attributes");
    ensure!(most_attributes(body) <= MOST_ATTRIBUTES, "a tag of the XML has more than {MOST_ATTRIBUTES} attributes");
    let parser = Parser::new().with_forbid_dtd(true).with_max_depth(MOST_NESTING);
    let mut document = parser.parse(crate::text::utf8(body)?).context("the XML cannot be read")?;
    document.prepare_xpath();
    Ok(document)
}

/// No less than any tag has, since an attribute cannot hold a `<`.
fn most_attributes(body: &[u8]) -> usize {
    let in_tag = |tag: &[u8]| {
        let values = memchr::memchr_iter(b'=', tag).filter_map(|sign| tag[sign + 1..].trim_ascii_start().first());
        values.filter(|first| matches!(first, b'"' | b'\'')).count()
    };
    body.split(|byte| *byte == b'<').map(in_tag).max().unwrap_or(0)
}

/// In XPath, `a/b > 5` and `a/b != 5` hold if they do for any node. The library gets that right only for a single one, so
/// they become `boolean(a/b[. > 5])`.
fn compare_each_node(expression: &str) -> String {
    let rewrite = |found: &Captures| {
        let whole = found.get_match();
        let (before, after) = (expression[..whole.start()].trim_end(), expression[whole.end()..].trim_start());
        let is_first = before.is_empty() || ["[", "(", ",", " and", " or"].iter().any(|end| before.ends_with(end));
        let is_last = after.is_empty() || ["]", ")", ",", "and", "or"].iter().any(|start| after.starts_with(start));
        match found.get(1).zip(found.get(2)).filter(|_| is_first && is_last) {
            Some((path, test)) => format!("boolean({}[. {}])", path.as_str(), test.as_str()),
            None => whole.as_str().to_owned(),
        }
    };
    COMPARISONS.replace_all(expression, rewrite).into_owned()
}

pub struct XPaths {
    /// It keeps the expressions that it has parsed.
    evaluator: XPathEvaluator,
    prefixes: Vec<String>,
}

impl XPaths {
    pub fn new(namespaces: &[(String, String)]) -> Self {
        let mut evaluator = XPathEvaluator::new().with_max_node_visits(MOST_VISITS);
        let all = namespaces.iter().map(|(prefix, uri)| (prefix.as_str(), uri.as_str())).chain([XML_NAMESPACE]);
        all.clone().for_each(|(prefix, uri)| evaluator.add_namespace(prefix, uri));
        Self { evaluator, prefixes: all.map(|(prefix, _)| prefix.to_owned()).collect() }
    }

    /// Checks an expression, and gives the form that `find` takes.
    pub fn prepare(&self, expression: &str) -> Result<String> {
        ensure!(expression.len() <= MOST_EXPRESSION_BYTES, "it is longer than {MOST_EXPRESSION_BYTES} bytes");
        // The library would simply find nothing for these.
        for prefix in TOKENS.captures_iter(expression).filter_map(|token| Some(token.get(1)?.as_str())) {
            ensure!(self.prefixes.iter().any(|known| known == prefix), "the prefix {prefix:?} is not in `namespaces`");
        }
        let prepared = compare_each_node(expression);
        self.find(&parse(b"<a/>")?, &prepared, false)?;
        Ok(prepared)
    }

    /// `None` if it chooses no node.
    pub fn find(&self, document: &Document, expression: &str, wants_markup: bool) -> Result<Option<String>> {
        let value = self.evaluator.evaluate(document, document.root(), expression)?;
        let is_element =
            |node| matches!(document.node_kind_tag_of(node), Some(NodeKindTag::Element | NodeKindTag::Document));
        Ok(match value.as_node_set().first() {
            None if matches!(value, XPathValue::NodeSet(_)) => None,
            Some(&node) if wants_markup && is_element(node) => {
                // With the namespaces that it inherits.
                let mut markup = Vec::new();
                document.write_node_standalone_bytes(node, &XmlWriteOptions::compact(), false, &mut markup);
                Some(String::from_utf8(markup)?)
            }
            _ => Some(value.to_string_value(document)),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ORDER: &str = "\u{feff}<?xml version=\"1.0\"?>\r\n<order id=\"7\" xmlns:t=\"urn:tax\"><item>é &amp; b</item>\
                         <item><![CDATA[<c>]]></item><t:rate>19</t:rate><!-- end --></order>";

    fn find(document: &[u8], expression: &str, wants_markup: bool) -> Result<Option<String>> {
        let xpaths = XPaths::new(&[("tax".to_owned(), "urn:tax".to_owned())]);
        xpaths.find(&parse(document)?, &xpaths.prepare(expression)?, wants_markup)
    }

    #[test]
    fn nodes_and_values_are_found() {
        for (expression, wants_markup, expected) in [
            ("/order/@id", true, Some("7")),
            ("//item", false, Some("é & b")),
            ("//item", true, Some(r#"<item xmlns:t="urn:tax">é &amp; b</item>"#)),
            ("//item[2]", false, Some("<c>")),
            ("count(//item) * //tax:rate", false, Some("38")),
            ("child::order/child::tax:rate[. != 'a:b']", false, Some("19")),
            ("//absent", false, None),
        ] {
            assert_eq!(find(ORDER.as_bytes(), expression, wants_markup).unwrap().as_deref(), expected);
        }
    }

    #[test]
    fn a_comparison_holds_if_it_does_for_any_node() {
        let order = b"<o><i><p>5</p></i><i><p>2000</p></i></o>";
        for (expression, expected) in [
            ("boolean(/o[i/p > 1000 and i/p<=5])", "true"),
            ("//p != 5", "true"),
            ("//p > 2000 or /o/absent != 'p > 1'", "false"),
            ("count(//i[2*p > 10 - 1])", "2"),
            ("concat('[p > 1]', 1 < 2)", "[p > 1]true"),
        ] {
            assert_eq!(find(order, expression, false).unwrap().unwrap(), expected, "{expression}");
        }
    }

    #[test]
    fn dtds_and_excess_are_refused() {
        let wide = format!("<a{}/>", String::from_iter((0..1001).map(|number| format!(" b{number} = ''"))));
        let deep = "<a>".repeat(100_000) + &"</a>".repeat(100_000);
        for (document, cause) in
            [(r#"<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>"#, "doctype"), (&deep, "depth"), (&wide, "1000 attributes")]
        {
            let error = format!("{:#}", find(document.as_bytes(), "/a", false).unwrap_err());
            assert!(error.to_lowercase().contains(cause), "{error}");
        }
        for expression in ["/a[", "nothing()", "//tax:rate", &"(".repeat(1000), &"-".repeat(1000)] {
            assert!(XPaths::new(&[]).prepare(expression).is_err(), "{expression}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn a_damaged_document_gives_its_own_text_or_an_error(place in 0..ORDER.len(), length in 0..4_usize, with in "[<>&;#x\"'=:!?/é\\]\\[ -]{0,3}") {
            let mut document = ORDER.as_bytes().to_vec();
            document.splice(place..ORDER.len().min(place + length), with.bytes());
            if let Ok(Some(markup)) = find(&document, "//*[substring(., 2, 1) != translate(@id, 'é', '')]", true) {
                prop_assert!(parse(markup.as_bytes()).is_ok(), "{}", markup);
            }
        }
    }
}
