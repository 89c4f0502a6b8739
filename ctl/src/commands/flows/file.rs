//! The files of flows and endpoints, in TOML or JSON, and `flow export`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use leveret_protocol::json_keys::Unambiguous;
use serde_json::Value;

use super::{explain, toml_text};
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};
use crate::output::Output;
use crate::text_input::{read_upload, without_mark};

const HIDDEN: &str = "********";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Toml,
    Json,
}

impl Format {
    pub fn of(file: &Path) -> Self {
        if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) { Self::Json } else { Self::Toml }
    }
}

#[derive(Args)]
pub struct Export {
    flow: Name,
    /// Where to write it: JSON if the name ends in .json, and else TOML
    #[arg(default_value = "-")]
    file: PathBuf,
}

impl Export {
    pub async fn run(self, Context { mut client, vhost, output, .. }: Context<'_>) -> Result<(), Failure> {
        let Self { flow, file } = self;
        let found: Value = client.get(&["flows", vhost, &flow]).await.map_err(explain(&flow, vhost))?;
        write(&found["document"], &format!("flow '{flow}' in vhost '{vhost}'"), &file, output)
    }
}

/// To standard output for the name `-`.
pub fn write(document: &Value, what: &str, file: &Path, output: &Output) -> Result<(), Failure> {
    let is_printed = file == "-";
    if document.to_string().contains(&format!(":\"{HIDDEN}\"")) {
        output.warn(&format!("secrets are written as {HIDDEN}, which keeps them only where they are now"));
    }
    let text = match Format::of(file) {
        _ if is_printed && output.is_json() => return Ok(output.json(document)?),
        Format::Json => format!("{document:#}\n"),
        Format::Toml => toml_text::write(document).map_err(|cause| {
            Failure::new(Exit::BadData, format!("{cause}; export to a .json file, or with --formatter json"))
        })?,
    };
    if is_printed {
        return Ok(output.write(text.as_bytes()).map(drop)?);
    }
    output.banner(&format!("Exporting {what} to {} ...", file.display()))?;
    std::fs::write(file, text).map_err(|error| Failure::in_file(file, error))
}

/// The name and the document.
pub fn read(file: &Path, format: Format) -> Result<(String, Value), Failure> {
    parse(&read_upload(file)?, format).map_err(|cause| Failure::in_file(file, cause))
}

/// No error quotes a line, which may hold a secret.
fn parse(bytes: &[u8], format: Format) -> Result<(String, Value), String> {
    let bytes = without_mark(bytes)?;
    let text = str::from_utf8(bytes)
        .map_err(|error| format!("line {}: it is not UTF-8; save it as UTF-8", line_at(bytes, error.valid_up_to())))?;
    let document = match format {
        // A text of several lines is to be the same whichever system saved the file.
        Format::Toml => toml_text::read(&text.replace("\r\n", "\n"))?,
        Format::Json => serde_json::from_str::<Unambiguous>(text)
            .and_then(|_| serde_json::from_str(text))
            .map_err(|it| it.to_string())?,
    };
    match document.get("name").and_then(Value::as_str) {
        Some(name) if !name.is_empty() => Ok((name.to_owned(), document)),
        _ => Err("it has no name; give it one at the top, such as name = \"logs\"".to_owned()),
    }
}

pub fn line_at(text: &[u8], place: usize) -> usize {
    1 + text.iter().take(place).filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_from_windows_means_the_same() {
        let text = "\u{feff}name = 'a'\r\ndescription = '''\r\none\r\ntwo'''\r\nday = 2027-01-02\r\n";
        let expected = json!({ "name": "a", "description": "one\ntwo", "day": "2027-01-02" });
        assert_eq!(parse(text.as_bytes(), Format::Toml).unwrap().1, expected);
        assert_eq!(parse(format!("\u{feff}{expected}\r\n").as_bytes(), Format::Json).unwrap().1, expected);
    }

    #[test]
    fn a_mistake_names_its_line_and_quotes_nothing() {
        for (text, format, said) in [
            (&b"name = 'a'\ntoken = hunter2"[..], Format::Toml, "line 2"),
            (b"name = 'a'\n\nname = 'hunter2'", Format::Toml, "line 3"),
            (b"name = 'a'\n# caf\xe9", Format::Toml, "line 2: it is not UTF-8"),
            (b"\xff\xfen\0", Format::Toml, "UTF-16"),
            (b"name = 'a'\nsample = nan", Format::Toml, "not a finite number"),
            (b"{\"name\": \"a\"}", Format::Toml, "--format json"),
            (b"", Format::Toml, "no name"),
            (b"[1]", Format::Json, "no name"),
            (b"{\"name\": \"a\",\n\"b\": [{\"c\": 1, \"c\": null}]}", Format::Json, "\"c\" is given twice at line 2"),
        ] {
            let error = parse(text, format).unwrap_err();
            assert!(error.contains(said) && !error.contains("hunter2"), "{error}");
        }
    }
}
