//! Lists with chosen columns: from the API's fields to `rabbitmqctl`'s names and notation.

use std::net::IpAddr;

use clap::builder::{PossibleValue, PossibleValuesParser};
use hyper::Method;
use serde_json::{Map, Value, json};

use super::Context;
use crate::client::{Call, Refusal};
use crate::failure::Failure;
use crate::json::within;
use crate::output::as_text;

pub struct Columns {
    /// Those that the API has under the same name.
    pub fields: &'static [&'static str],
    /// Each with its field, which has dots if it lies within others.
    pub renamed: &'static [(&'static str, &'static str)],
    /// RabbitMQ's that mean nothing here. They stay empty, so that scripts find the others in their places.
    pub unmeasured: &'static [&'static str],
}

impl Columns {
    pub fn parser(&self) -> PossibleValuesParser {
        let known = self.fields.iter().chain(self.renamed.iter().map(|(column, _)| column)).map(PossibleValue::new);
        PossibleValuesParser::new(
            known.chain(self.unmeasured.iter().map(|column| PossibleValue::new(column).hide(true))),
        )
    }

    pub async fn list(&self, context: &mut Context<'_>, path: &[&str], chosen: &[String]) -> Result<(), Failure> {
        let objects = self.fetch(context, path, chosen, &[]).await?;
        self.print(context, chosen, &objects)
    }

    /// Asks for no fields but those of the chosen columns and `also`.
    pub async fn fetch(
        &self,
        context: &mut Context<'_>,
        path: &[&str],
        chosen: &[String],
        also: &[&str],
    ) -> Result<Vec<Value>, Failure> {
        let fields: Vec<_> = chosen.iter().map(|column| self.field(column)).chain(also.iter().copied()).collect();
        match context.gather(Call::new(Method::GET, path).query("columns", fields.join(","))).await {
            // `rabbitmqctl` finds nothing there, and succeeds.
            Err(Refusal::NotFound) => {
                context.output.warn(&format!("virtual host '{}' does not exist", context.vhost));
                Ok(Vec::new())
            }
            found => Ok(found?),
        }
    }

    pub fn print(&self, context: &Context, chosen: &[String], objects: &[Value]) -> Result<(), Failure> {
        let (chosen, as_json) = (Vec::from_iter(chosen.iter().map(String::as_str)), context.output.is_json());
        for column in chosen.iter().filter(|column| self.unmeasured.contains(column)) {
            context.output.warn(&format!("Leveret has no `{column}`, so that column is empty"));
        }
        let row =
            |object| chosen.iter().map(|column| cell(column, within(object, self.field(column)), as_json)).collect();
        Ok(context.output.table(&chosen, objects.iter().map(row).collect())?)
    }

    fn field<'c>(&self, column: &'c str) -> &'c str {
        self.renamed.iter().find(|(name, _)| *name == column).map_or(column, |(_, field)| field)
    }
}

/// What stands in for an Erlang process id: a name in brackets, which a shell does not split.
fn pid(name: &str) -> String {
    format!("<{}>", name.replace(' ', ""))
}

/// The name of a connection, from that or from its pid.
pub fn connection_name(given: &str) -> String {
    let bare = given.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    bare.map_or_else(|| given.to_owned(), |bare| bare.replace("->", " -> "))
}

/// What is unknown, or does not apply, is empty.
fn cell(column: &str, value: &Value, as_json: bool) -> Value {
    match (column, value, as_json) {
        (_, Value::Null, _) => "".into(),
        ("pid" | "channel_pid" | "connection", Value::String(name), _) => pid(name).into(),
        ("protocol", _, true) => json!([0, 9, 1]),
        ("protocol", _, false) => "{0,9,1}".into(),
        ("host" | "peer_host", Value::String(address), true) => match address.parse() {
            Ok(IpAddr::V4(address)) => json!(address.octets()),
            Ok(IpAddr::V6(address)) => json!(address.segments()),
            Err(_) => value.clone(),
        },
        ("arguments" | "client_properties", _, true) => typed_fields(value),
        ("arguments" | "client_properties", _, false) => erlang_term(value).into(),
        (_, Value::Object(table), true) => table.iter().map(|(name, value)| json!([name, value])).collect(),
        ("cluster_state", Value::Object(table), false) => pairs(table, ", ", str::to_owned, as_text).into(),
        (_, Value::Object(table), false) => pairs(table, ", ", |name| format!("<<{name:?}>>"), as_text).into(),
        _ => value.clone(),
    }
}

fn pairs(table: &Map<String, Value>, comma: &str, key: fn(&str) -> String, text: fn(&Value) -> String) -> String {
    let pairs: Vec<_> = table.iter().map(|(name, value)| format!("{{{}{comma}{}}}", key(name), text(value))).collect();
    format!("[{}]", pairs.join(comma))
}

fn erlang_term(value: &Value) -> String {
    match value {
        Value::Object(table) => pairs(table, ",", |name| format!("{name:?}"), erlang_term),
        Value::Array(items) => format!("[{}]", items.iter().map(erlang_term).collect::<Vec<_>>().join(",")),
        plain => plain.to_string(),
    }
}

fn typed_fields(value: &Value) -> Value {
    let Value::Object(table) = value else { return value.clone() };
    table.iter().map(|(name, value)| json!([name, field_type(value), typed_fields(value)])).collect()
}

/// The type that the value would have if it had been declared over HTTP.
fn field_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "void",
        Value::Bool(_) => "bool",
        Value::Number(number) if number.is_f64() => "double",
        Value::Number(_) => "long",
        Value::String(_) => "longstr",
        Value::Array(_) => "array",
        Value::Object(_) => "table",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_tables_are_written_as_rabbitmqctl_writes_them() {
        let table = json!({ "product": "Pika", "capabilities": { "basic.nack": true }, "n": 1 });
        assert_eq!(
            cell("client_properties", &table, false),
            r#"[{"product","Pika"},{"capabilities",[{"basic.nack",true}]},{"n",1}]"#
        );
        let typed = json!([
            ["product", "longstr", "Pika"],
            ["capabilities", "table", [["basic.nack", "bool", true]]],
            ["n", "long", 1]
        ]);
        assert_eq!(cell("client_properties", &table, true), typed);
    }

    #[test]
    fn a_connection_is_found_by_its_pid_or_its_name() {
        for name in ["127.0.0.1:40000 -> 127.0.0.1:5672", "[::1]:40000 -> [::1]:5672"] {
            assert!(!pid(name).contains(' '));
            assert_eq!([connection_name(&pid(name)), connection_name(name)], [name, name]);
        }
    }
}
