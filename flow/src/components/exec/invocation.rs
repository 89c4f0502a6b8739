//! From the settings and a message to a command line. A message fills in values, and never says what is run.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Exec;
use crate::component::Message;
use crate::expression::Template;

const BASE_ENVIRONMENT: [(&str, &str); 2] = [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "C.UTF-8")];
/// Countless other variables make one program or another load code, which would be a way round the allowed commands.
const FREE_PREFIXES: [&str; 2] = ["FLOW_", "LC_"];
const FREE_NAMES: [&str; 2] = ["LANG", "TZ"];

impl Exec {
    pub(super) fn check_invocation(&self) -> Result<()> {
        for (place, template) in (1..).zip(self.among_options()) {
            let prefix = template.prefix();
            let names_option = prefix.starts_with('-') && !prefix.contains('=') && !is_short_option(prefix);
            ensure!(
                template.literal().is_some() || !names_option,
                "argument {place} would let a message name an option; write it as `--name=${{value}}`"
            );
        }
        self.environment.keys().try_for_each(|name| check_variable(name)).context("environment")?;
        for (name, value) in &self.secret_environment {
            check_variable(name).context("secret_environment")?;
            ensure!(!value.expose().contains('\0'), "secret_environment: {name} holds a NUL");
            ensure!(!self.environment.contains_key(name), "{name} is in both environment and secret_environment");
        }
        Ok(())
    }

    /// An error is the message's fault.
    pub(super) fn invocation(&self, message: &Message) -> Result<Command> {
        let mut command = Command::new(&self.command);
        command.current_dir(self.directory.as_deref().unwrap_or(Path::new("/"))).env_clear().envs(BASE_ENVIRONMENT);
        let among_options = self.among_options().count();
        for (place, template) in (1..).zip(&self.arguments) {
            let argument = render(template, message).with_context(|| format!("argument {place}"))?;
            ensure!(
                place > among_options || !template.prefix().is_empty() || !argument.starts_with('-'),
                "argument {place} begins with `-`, and would be taken for an option; put the argument `--` before it"
            );
            command.arg(argument);
        }
        for (name, template) in &self.environment {
            command.env(name, render(template, message).with_context(|| format!("the variable {name}"))?);
        }
        command.envs(self.secret_environment.iter().map(|(name, value)| (name, value.expose())));
        Ok(command)
    }

    fn among_options(&self) -> impl Iterator<Item = &Template> {
        self.arguments.iter().take_while(|template| template.literal() != Some("--"))
    }
}

/// Such as `-n`, which its value may follow directly.
fn is_short_option(text: &str) -> bool {
    matches!(text.as_bytes(), [b'-', letter, ..] if *letter != b'-')
}

fn check_variable(name: &str) -> Result<()> {
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    ensure!(is_name, "{name:?} is not a variable's name of letters, digits and `_`");
    let is_free = FREE_NAMES.contains(&name) || FREE_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    ensure!(is_free, "{name} could make a program load other code; call it FLOW_{name}, which a script may pass on");
    Ok(())
}

fn render(template: &Template, message: &Message) -> Result<String> {
    let text = template.render(message)?;
    ensure!(!text.contains('\0'), "it holds a NUL");
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::component::Headers;

    fn arguments(templates: Value, value: &str) -> Result<Vec<String>> {
        let exec: Exec = from_value(json!({ "command": "/bin/echo", "arguments": templates }))?;
        exec.check_invocation()?;
        let command = exec.invocation(&Message::new("").with_headers(Headers::default().text("x", value)))?;
        Ok(command.get_args().map(|argument| argument.to_string_lossy().into_owned()).collect())
    }

    #[test]
    fn a_message_gives_values_and_never_an_option() {
        let given = arguments(json!(["-a", "--to=${x}", "-n${x}", "./${x}", "--", "${x}"]), "-r f").unwrap();
        assert_eq!(given, ["-a", "--to=-r f", "-n-r f", "./-r f", "--", "-r f"]);
        for (templates, value) in [
            (json!(["${x}"]), "-r"),
            (json!(["${x}", "--"]), "--force"),
            (json!(["${x}-r"]), ""),
            (json!(["-${x}"]), "r"),
            (json!(["--no-${x}"]), "backup"),
            (json!(["${x}"]), "a\0b"),
        ] {
            assert!(arguments(templates.clone(), value).is_err(), "{templates}");
        }
    }

    #[test]
    fn no_variable_loads_code() {
        for name in ["LD_PRELOAD", "PATH", "HOME", "FLOW_A=B", ""] {
            assert!(check_variable(name).is_err(), "{name}");
        }
        check_variable("FLOW_KEY").unwrap();
    }
}
