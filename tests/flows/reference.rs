//! docs/flow-components.md is made from the components' schemas.

use std::fs;

use serde_json::Value;

use crate::support::{Node, get};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flow-components.md");
const REWRITE: &str = "REWRITE_DOCS=1 cargo test --workspace --test flows reference";

fn row<'a>(cells: impl IntoIterator<Item = &'a str>) -> String {
    String::from_iter(cells.into_iter().map(|cell| format!("| {} ", cell.replace('|', "\\|")))) + "|\n"
}

fn text<'a>(kind: &'a Value, field: &str) -> &'a str {
    kind[field].as_str().unwrap()
}

/// `leveretctl` puts a schema into words.
fn section(node: &Node, kind: &Value) -> String {
    let outputs = kind["outputs"].as_array().unwrap().iter().map(|name| format!("`{}`", name.as_str().unwrap()));
    let (name, outputs) = (text(kind, "type"), Vec::from_iter(outputs).join(", "));
    let mut section = format!("\n## {name}\n\n{}\n\nOutputs: {outputs}.\n\n", text(kind, "description"));
    section += "| Setting | Value | Default | Meaning |\n|---|---|---|---|\n";
    for line in node.ctl(&["flow", "components", name, "--silent"]).success().lines() {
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
        "# Flow components\n\n<!-- Generated from the doc comments in flow/src/components/ by `{REWRITE}`. -->\n\n\
        `leveretctl flow components [TYPE]` and `GET /api/flow-components` give the same. [Flows](flows.md) has the \
        settings that all\ncomponents share, and [expressions](flow-expressions.md) the templates and conditions. A \
        duration is written as `500ms` or `1h 30m`,\nand a size as `512`, `64KiB` or `1GB`. \
        [Secrets](flow-security.md#secrets) are never shown.\n\n| Type | Category | What it does |\n|---|---|---|\n"
    );
    for kind in &kinds {
        page += &row([&*format!("[`{0}`](#{0})", text(kind, "type")), text(kind, "category"), text(kind, "summary")]);
    }
    page.extend(kinds.iter().map(|kind| section(&node, kind)));
    if std::env::var_os("REWRITE_DOCS").is_some() {
        fs::write(FILE, &page).unwrap();
    }
    assert!(fs::read_to_string(FILE).unwrap() == page, "{FILE} is stale; run `{REWRITE}`");
}
