//! Reads the lines of a listing.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use leveret_flow::store::Entry;
use suppaftp::list::ListParser;

use crate::stores::{link, version};

pub fn seconds(time: DateTime) -> i64 {
    Offset::UTC.to_timestamp(time).map_or(0, |it| it.as_second())
}

/// Of `MLSD`, such as `type=file;size=3;modify=20240131120000; a.txt`. `None` for the directory itself and its parent.
pub fn of_facts(line: &str) -> Option<(String, Entry)> {
    let Some((facts, name)) = line.split_once(' ') else { return Some(unreadable(line)) };
    let fact = |wanted: &str| {
        facts.split(';').filter_map(|it| it.split_once('=')).find(|it| it.0.eq_ignore_ascii_case(wanted)).map(|it| it.1)
    };
    let modified = fact("modify").and_then(|time| DateTime::strptime("%Y%m%d%H%M%S", time.get(..14)?).ok());
    let file = fact("size").and_then(|size| Some(Entry::File(version(size.parse().ok()?, seconds(modified?), 0))));
    let entry = match &*fact("type").unwrap_or_default().to_ascii_lowercase() {
        "cdir" | "pdir" => return None,
        "dir" => Entry::Directory,
        "file" => file.unwrap_or_else(|| Entry::Unusable("the server does not tell its size and time".to_owned())),
        _ => link(),
    };
    Some((name.to_owned(), entry))
}

/// Of `LIST`, as Unix or Windows write it. Its times are too rough, so a file has none yet.
pub fn of_text(line: &str) -> Option<(String, Entry)> {
    let Ok(file) = ListParser::parse_posix(line).or_else(|_| ListParser::parse_dos(line)) else {
        return (!line.starts_with("total ")).then(|| unreadable(line));
    };
    let entry = match (file.is_file(), file.is_directory()) {
        (true, _) => Entry::File(version(file.size() as u64, 0, 0)),
        (_, true) => Entry::Directory,
        _ => link(),
    };
    Some((file.name().to_owned(), entry))
}

fn unreadable(line: &str) -> (String, Entry) {
    (format!("{:.200}", line.replace('/', " ")), Entry::Unusable("this line of the listing cannot be read".to_owned()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file(found: Option<(String, Entry)>) -> Option<(String, u64, u64)> {
        let (name, Entry::File(version)) = found? else { return None };
        Some((name, version.size, version.modified.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs()))
    }

    #[test]
    fn names_keep_their_spaces_and_signs() {
        let facts = "Type=File;Size=3;Modify=19700101000102.500;Perm=r; a b; c=d.txt";
        assert_eq!(file(of_facts(facts)), Some(("a b; c=d.txt".to_owned(), 3, 62)));
        assert!(of_facts("type=cdir;modify=19700101000102; /in").is_none());
        let unix = "-rw-r--r--    1 0        0              12 Jan 02  2024 a  b.txt";
        assert_eq!(file(of_text(unix)), Some(("a  b.txt".to_owned(), 12, 0)));
        assert_eq!(file(of_text("04-08-24  03:09PM  403 read me.txt")), Some(("read me.txt".to_owned(), 403, 0)));
        assert!(of_text("total 8").is_none());
        assert!(matches!(of_text("nonsense"), Some((_, Entry::Unusable(_)))));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_line_panics(line in "(-rw-r--r-- 1 a b |type=file;modify=|04-08-24  03:09PM )?[0-9a-zé; =:-]{0,40}") {
            prop_assert!(of_facts(&line).is_some() && of_text(&line).is_some() || line.starts_with("total ") || line.contains("dir"));
        }
    }
}
