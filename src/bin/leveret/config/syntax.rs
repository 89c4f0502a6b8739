//! One line of a configuration file.

use anyhow::{Context, bail, ensure};

#[derive(Debug, PartialEq)]
pub enum Statement<'t> {
    Nothing,
    Include(&'t str),
    /// `is_cut` if a `#` ends the value with no space before it, which was perhaps not meant as a comment.
    Setting {
        key: &'t str,
        value: &'t str,
        is_cut: bool,
    },
}

/// No error quotes the line, which may hold a password.
pub fn parse(line: &str) -> anyhow::Result<Statement<'_>> {
    let line = line.trim_start_matches('\u{feff}').trim();
    ensure!(!line.contains('\r'), "it has a bare CR in it; lines must end with LF or CRLF");
    if line.is_empty() || line.starts_with('#') {
        return Ok(Statement::Nothing);
    }
    ensure!(!line.contains('\0'), "it is not UTF-8 text");
    let is_key =
        |text: &str| !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || "._-\\@:/".contains(it));
    match (line.split_once('='), line.split_once(char::is_whitespace)) {
        (Some((key, value)), _) if is_key(key.trim_end()) => {
            let (value, is_cut) = bare(value.trim_start())?;
            Ok(Statement::Setting { key: key.trim_end(), value, is_cut })
        }
        (_, Some(("include", path))) => Ok(Statement::Include(bare(path.trim_start())?.0)),
        _ if line.starts_with(['[', '{', '%']) => {
            bail!("expected `key = value`; Erlang terms and sections are not read")
        }
        _ => bail!("expected `key = value`"),
    }
}

/// The value without its quotes, and without a comment after it.
fn bare(value: &str) -> anyhow::Result<(&str, bool)> {
    if let Some(quote) = value.chars().next().filter(|first| "'\"".contains(*first)) {
        let (inside, after) = value[1..].split_once(quote).context("the quote is not closed")?;
        ensure!(after.is_empty() || after.trim_start().starts_with('#'), "text follows the closing quote");
        return Ok((inside, false));
    }
    let before = value.split('#').next().unwrap_or_default();
    ensure!(!before.is_empty(), "the value is missing");
    Ok((before.trim_end(), before.len() < value.len() && before == before.trim_end()))
}

/// Replaces each `$(NAME)` with that variable.
pub fn expand(value: &str, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<String> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let mut pieces = value.split("$(");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(')').filter(|(name, _)| is_name(name)) {
            Some((name, rest)) => {
                expanded += &variable(name).with_context(|| format!("the variable {name} is not set"))?;
                expanded += rest;
            }
            None => expanded.extend(["$(", piece]),
        }
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_setting_is_read_back_however_it_is_spaced_quoted_and_commented(
            key in "[a-z_]{1,9}(\\.[a-z0-9_]{1,9}){0,3}",
            (quote, value) in prop_oneof![
                (Just(""), "[^#'\"\\s\\x00]([^#\r\n\\x00]{0,9}[^#\\s\\x00])?"),
                (Just("'"), "[^'\r\n\\x00]{0,12}"),
                (Just("\""), "[^\"\r\n\\x00]{0,12}"),
            ],
            [a, b, c] in ["\u{feff}?[ \t]{0,2}", "[ \t]{0,2}", "[ \t\u{a0}]{0,2}"],
            end in "( #[ -~]{0,9})?[ \t]?\r?",
        ) {
            let line = format!("{a}{key}{b}={c}{quote}{value}{quote}{end}");
            prop_assert_eq!(parse(&line).unwrap(), Statement::Setting { key: &key, value: &value, is_cut: false });
        }

        #[test]
        fn any_line_is_read_or_refused_without_being_quoted(line in "(include|SECRET|[ =#'\"$()\r\té.\\[]){0,12}") {
            match parse(&line) {
                Ok(Statement::Setting { key, value, .. }) => {
                    prop_assert!(line.contains(key) && line.contains(value));
                    prop_assert_eq!(expand(value, |name| Some(format!("$({name})"))).unwrap(), value);
                }
                Ok(_) => {}
                Err(error) => prop_assert!(!error.to_string().contains("SECRET")),
            }
        }
    }

    #[test]
    fn variables_are_put_in_once_and_must_exist() {
        let variable = |name: &str| (name == "A").then(|| "$(B)".to_owned());
        assert_eq!(expand("x$(A)y$(A)$(not one)$(", variable).unwrap(), "x$(B)y$(B)$(not one)$(");
        assert!(expand("$(B)", variable).is_err());
    }
}
