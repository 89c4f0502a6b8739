//! A flow that tries out one component.

/// The component `it` has these settings, and reads the queue `NAME.in` if it has an input. What it makes goes to
/// `NAME.out`, and what fails to `NAME.failed`.
pub fn between(name: &str, has_input: bool, settings: &str) -> String {
    let (read, link) = match has_input {
        true => (format!("read = {{ type = 'queue-in', queue = '{name}.in' }}"), "{ from = 'read', to = 'it' },"),
        false => (String::new(), ""),
    };
    format!(
        "name = '{name}'
        connections = [{link} {{ from = 'it', to = 'write' }}, {{ from = 'it.failure', to = 'rescue' }}]
        [components]
        {read}
        write = {{ type = 'queue-out', queue = '{name}.out' }}
        rescue = {{ type = 'queue-out', queue = '{name}.failed' }}
        [components.it]
        {settings}"
    )
}
