//! RabbitMQ's settings that guard something, and that Leveret does not have. Doing without one would be unsafe.

use super::sheet::Sheet;

const INTERNAL: &[&str] = &["internal", "rabbit_auth_backend_internal"];
const ONLY_INTERNAL: &str = "it checks logins and permissions against its own users only";
const NO_VALIDATOR: &str = "it does not judge the passwords that users are given";
const NO_OAUTH: &str = "its HTTP API takes passwords, and no OAuth 2 tokens";
const NO_RESTRICTIONS: &str = "it lets administrators do this";

/// A key or the start of a family, the values that ask for what Leveret does anyway, and why it refuses others.
const GUARDS: [(&str, &[&str], &str); 11] = [
    ("auth_backends.", INTERNAL, ONLY_INTERNAL),
    ("http_dispatch.auth_backends.", INTERNAL, ONLY_INTERNAL),
    ("credential_validator.", &["rabbit_credential_validator_accept_everything"], NO_VALIDATOR),
    ("password_hashing_module", &["rabbit_password_hashing_sha256"], "it hashes new passwords with SHA-256"),
    ("trust_store.", &[], "it has no list of trusted certificates; use ssl_options.cacertfile"),
    ("management.oauth_enabled", &["false"], NO_OAUTH),
    ("management.disable_basic_auth", &["false"], NO_OAUTH),
    ("management.restrictions.", &["false"], NO_RESTRICTIONS),
    ("prevent_startup_if_node_was_reset", &["false"], "a node that has lost its data starts as a new one"),
    ("definitions.https.url", &[], "it loads definitions from files only"),
    ("definitions.import_backend", LOCAL_FILES, "it loads definitions from files only"),
];
const LOCAL_FILES: &[&str] = &["local_filesystem", "local", "rabbit_definitions_import_local_filesystem"];

pub fn refuse_the_unsafe(sheet: &mut Sheet) -> anyhow::Result<()> {
    for (key, harmless, reason) in GUARDS {
        let entries = if key.ends_with('.') { sheet.take_list(key) } else { Vec::from_iter(sheet.take(key)) };
        if let Some(entry) = entries.iter().find(|entry| !harmless.contains(&&entry.value[..])) {
            return Err(entry.error(format_args!("Leveret cannot honour this: {reason}")));
        }
    }
    Ok(())
}
