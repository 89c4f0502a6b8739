//! XPath 1.0, on documents that cannot name other files or expand entities.

use anyhow::{Context, Result, ensure};
use uppsala::{Document, NodeKindTag, Parser, XPathEvaluator, XPathValue};

const MOST_NESTING: u32 = 64;
const MOST_NODES: usize = 1_000_000;
/// Of nodes, by one expression in one document.
const MOST_VISITS: usize = 10_000_000;
const MOST_EXPRESSION_BYTES: usize = 1024;

pub fn parse(body: &[u8]) -> Result<Document<'_>> {
    let signs = memchr::memchr2_iter(b'<', b'=', body).count();
    ensure!(signs <= MOST_NODES, "the XML has more than {MOST_NODES} tags and attributes");
    let parser = Parser::new().with_forbid_dtd(true).with_max_depth(MOST_NESTING);
    let mut document = parser.parse(crate::text::utf8(body)?).context("the XML cannot be read")?;
    document.prepare_xpath();
    Ok(document)
}

/// It keeps the expressions that it has parsed.
pub struct XPaths(XPathEvaluator);

impl XPaths {
    pub fn new(namespaces: &[(String, String)]) -> Self {
        let mut evaluator = XPathEvaluator::new().with_max_node_visits(MOST_VISITS);
        namespaces.iter().for_each(|(prefix, uri)| evaluator.add_namespace(prefix, uri));
        Self(evaluator)
    }

    pub fn check(&self, expression: &str) -> Result<()> {
        ensure!(expression.len() <= MOST_EXPRESSION_BYTES, "it is longer than {MOST_EXPRESSION_BYTES} bytes");
        self.find(&parse(b"<a/>")?, expression, false).map(drop)
    }

    /// `None` if it chooses no node.
    pub fn find(&self, document: &Document, expression: &str, wants_markup: bool) -> Result<Option<String>> {
        let value = self.0.evaluate(document, document.root(), expression)?;
        let is_element =
            |node| matches!(document.node_kind_tag_of(node), Some(NodeKindTag::Element | NodeKindTag::Document));
        Ok(match value.as_node_set().first() {
            None if matches!(value, XPathValue::NodeSet(_)) => None,
            Some(&node) if wants_markup && is_element(node) => Some(document.node_to_xml(node)),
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
        XPaths::new(&[("tax".to_owned(), "urn:tax".to_owned())]).find(&parse(document)?, expression, wants_markup)
    }

    #[test]
    fn nodes_and_values_are_found() {
        for (expression, wants_markup, expected) in [
            ("/order/@id", true, Some("7")),
            ("//item", false, Some("é & b")),
            ("//item", true, Some("<item>é &amp; b</item>")),
            ("//item[2]", false, Some("<c>")),
            ("count(//item) * //tax:rate", false, Some("38")),
            ("//absent", false, None),
        ] {
            assert_eq!(find(ORDER.as_bytes(), expression, wants_markup).unwrap().as_deref(), expected);
        }
    }

    #[test]
    fn dtds_and_depth_are_refused() {
        let deep = "<a>".repeat(100_000) + &"</a>".repeat(100_000);
        for (document, cause) in [(r#"<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>"#, "doctype"), (&deep, "depth")] {
            let error = format!("{:#}", find(document.as_bytes(), "/a", false).unwrap_err());
            assert!(error.to_lowercase().contains(cause), "{error}");
        }
        for expression in ["/a[", "nothing()", &"(".repeat(1000), &"-".repeat(1000)] {
            assert!(XPaths::new(&[]).check(expression).is_err(), "{expression}");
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
