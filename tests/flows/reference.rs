//! The references of components and of endpoints are made from their schemas.

use std::fs;

use serde_json::Value;

use crate::support::{Node, get};

const REWRITE: &str = "REWRITE_DOCS=1 cargo test --workspace --test flows reference";

fn row<'a>(cells: impl IntoIterator<Item = &'a str>) -> String {
    String::from_iter(cells.into_iter().map(|cell| format!("| {} ", cell.replace('|', "\\|")))) + "|\n"
}

fn text<'a>(kind: &'a Value, field: &str) -> &'a str {
    kind[field].as_str().unwrap()
}

/// `leveretctl` puts a schema into words.
fn section(node: &Node, command: &[&str], kind: &Value) -> String {
    let name = text(kind, "type");
    let mut section = format!("\n## {name}\n\n{}\n\n", text(kind, "description"));
    if let Some(outputs) = kind["outputs"].as_array() {
        let names = Vec::from_iter(outputs.iter().map(|name| format!("`{}`", name.as_str().unwrap())));
        section += &format!("Outputs: {}.\n\n", names.join(", "));
    }
    section += "| Setting | Value | Default | Meaning |\n|---|---|---|---|\n";
    for line in node.ctl(&[command, &[name, "--silent"]].concat()).success().lines() {
        let [setting, value, default, meaning] = Vec::from_iter(line.split('\t'))[..] else { panic!("{line}") };
        assert!(!meaning.is_empty(), "{name}'s setting {setting} has no description");
        let default = if ["", "required"].contains(&default) { default.to_owned() } else { format!("`{default}`") };
        section += &row([&*format!("`{setting}`"), value, &default, meaning]);
    }
    section
}

#[test]
fn the_reference_of_components_is_up_to_date() {
    let node = Node::start();
    let kinds = get(&node, "flow-components").as_array().unwrap().clone();
    let mut page = format!(
        "# Flow components\n\n<!-- Generated from the doc comments in the source by `{REWRITE}`. -->\n\n\
        `leveretctl flow components [TYPE]` and `GET /api/flow-components` give the same. [Flows](flows.md) has the \
        settings that all\ncomponents share, and [expressions](flow-expressions.md) the templates and conditions. A \
        duration is written as `500ms` or `1h 30m`,\nand a size as `512`, `64KiB` or `1GB`. \
        [Secrets](flow-security.md#secrets) are never shown.\n\n| Type | Category | What it does |\n|---|---|---|\n"
    );
    for kind in &kinds {
        page += &row([&*format!("[`{0}`](#{0})", text(kind, "type")), text(kind, "category"), text(kind, "summary")]);
    }
    page.extend(kinds.iter().map(|kind| section(&node, &["flow", "components"], kind)));
    expect_page("flow-components.md", &page);
}

#[test]
fn the_reference_of_endpoints_is_up_to_date() {
    let node = Node::start();
    let mut page = format!(
        "# Types of endpoints\n\n<!-- Generated from the doc comments in the source by `{REWRITE}`. -->\n\n\
        `leveretctl flow endpoint types [TYPE]` and `GET /api/flow-endpoint-types` give the same. Each \
        [endpoint](flow-connectors.md#endpoints)\nalso has a `name`, its `type` and a `description`.\n"
    );
    let kinds = get(&node, "flow-endpoint-types");
    page.extend(kinds.as_array().unwrap().iter().map(|kind| section(&node, &["flow", "endpoint", "types"], kind)));
    expect_page("flow-endpoint-types.md", &page);
}

fn expect_page(name: &str, page: &str) {
    let file = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("REWRITE_DOCS").is_some() {
        fs::write(&file, page).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == page, "{name} is stale; run `{REWRITE}`");
}
