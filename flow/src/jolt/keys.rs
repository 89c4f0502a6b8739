//! The keys of specs: escapes, alternatives and `*`.

/// At each `separator` that no backslash escapes. The escapes stay.
pub fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    text.split(move |letter| {
        let is_separator = letter == separator && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_separator
    })
}

pub fn has(text: &str, sign: char) -> bool {
    split(text, sign).nth(1).is_some()
}

pub fn unescape(text: &str) -> String {
    let (mut plain, mut is_escape) = (text.to_owned(), false);
    plain.retain(|letter| {
        is_escape = letter == '\\' && !is_escape;
        !is_escape
    });
    plain
}

/// The text between a key's stars. A star takes as little as it can, but a character at least, unless it is alone.
pub struct Stars(Vec<String>);

impl Stars {
    pub fn parse(key: &str) -> Self {
        Self(split(key, '*').map(unescape).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// What each star stands for.
    pub fn capture<'a>(&self, key: &'a str) -> Option<Vec<&'a str>> {
        let [first, middle @ .., last] = &self.0[..] else { return (self.0[0] == key).then(Vec::new) };
        let (mut rest, mut captures) = (key.strip_prefix(first.as_str())?.strip_suffix(last.as_str())?, Vec::new());
        for part in middle {
            let least = rest.chars().next()?.len_utf8();
            let end = least + rest[least..].find(part.as_str())?;
            captures.push(&rest[..end]);
            rest = &rest[end + part.len()..];
        }
        captures.push(rest);
        (!rest.is_empty() || key.is_empty()).then_some(captures)
    }
}
