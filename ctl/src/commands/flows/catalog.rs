//! `flow components` and `flow endpoint types`: the types, and each one's settings from its schema.

use serde_json::{Value, json};

use crate::commands::Context;
use crate::failure::{Exit, Failure};
use crate::json::{entries, items};
use crate::output::{as_list, as_text};

/// A route, and the columns of its list.
type Catalog = (&'static str, &'static [&'static str]);

pub const COMPONENTS: Catalog = ("flow-components", &["type", "category", "summary"]);
pub const ENDPOINTS: Catalog = ("flow-endpoint-types", &["type", "summary"]);
const SETTINGS: [&str; 4] = ["setting", "value", "default", "description"];

pub async fn show(
    Context { mut client, output, .. }: Context<'_>,
    (route, columns): Catalog,
    name: Option<&str>,
) -> Result<(), Failure> {
    let kinds: Vec<Value> = client.get(&[route]).await?;
    let Some(name) = name else { return Ok(output.known_fields(columns, &kinds)?) };
    let Some(kind) = kinds.iter().find(|kind| kind["type"] == name) else {
        let names = Vec::from_iter(kinds.iter().map(|kind| as_text(&kind["type"])));
        return Err(Failure::new(Exit::BadData, format!("there is no type '{name}'; there are {}", names.join(", "))));
    };
    if output.is_json() {
        return Ok(output.json(kind)?);
    }
    kind["description"].as_str().unwrap_or_default().lines().try_for_each(|line| output.banner(line))?;
    if let Some(outputs) = kind.get("outputs") {
        output.banner("")?;
        output.banner(&format!("Outputs: {}", as_list(outputs)))?;
    }
    Ok(output.section("Settings", &SETTINGS, &settings(&kind["schema"]))?)
}

fn settings(schema: &Value) -> Vec<Value> {
    let row = |(name, setting): (&String, &Value)| {
        let default = match &setting["default"] {
            _ if items(&schema["required"]).contains(&json!(name)) => "required".to_owned(),
            Value::Null => String::new(),
            empty if [json!(""), json!([]), json!({})].contains(empty) => String::new(),
            default => default.to_string(),
        };
        let explained =
            choices(setting).into_iter().filter_map(|(word, meaning)| Some(format!("`{word}`: {}", meaning?)));
        let texts = Vec::from_iter(setting["description"].as_str().map(str::to_owned).into_iter().chain(explained));
        let description = Vec::from_iter(texts.iter().flat_map(|text| text.split_whitespace())).join(" ");
        json!({ "setting": name, "value": kind_of(setting), "default": default, "description": description })
    };
    entries(&schema["properties"]).map(row).collect()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["oneOf"]).iter().chain(items(&schema["anyOf"])).filter(|other| other["type"] != "null")
}

/// The words that it may be, each with its meaning if the schema gives one.
fn choices(schema: &Value) -> Vec<(&str, Option<&str>)> {
    let plain = items(&schema["enum"]).iter().filter_map(|word| Some((word.as_str()?, None)));
    let explained = schema["const"].as_str().map(|word| (word, schema["description"].as_str()));
    plain.chain(explained).chain(alternatives(schema).flat_map(choices)).collect()
}

fn kind_of(schema: &Value) -> String {
    let words = Vec::from_iter(choices(schema).into_iter().map(|(word, _)| word));
    let r#type = schema["type"].as_str().or_else(|| items(&schema["type"]).first()?.as_str());
    match (r#type, schema["format"].as_str()) {
        _ if !words.is_empty() => words.join(", "),
        _ if schema["writeOnly"] == true => "secret".to_owned(),
        (_, Some("json")) => "JSON".to_owned(),
        (Some("array"), _) => format!("list of {}", kind_of(&schema["items"])),
        (Some("object"), _) => format!("map of {}", kind_of(&schema["additionalProperties"])),
        (Some("string"), None | Some("multiline")) => "text".to_owned(),
        (Some("string"), Some("ip")) => "IP address".to_owned(),
        (Some("string"), Some(kind)) | (Some(kind), _) => kind.to_owned(),
        (None, _) => alternatives(schema).next().map_or_else(|| "any".to_owned(), kind_of),
    }
}
