use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use super::super::followed::{TURN_BYTES, TURN_LINES};
use super::*;

#[test]
fn a_line_is_its_raw_bytes_with_its_path_and_offset() {
    let mut rig = Rig::new(&["*.log"]);
    let path = rig.top.path().join(OsStr::from_bytes(b"caf\xe9.log"));
    fs::write(&path, b"\xef\xbb\xbfone\r\n\n\xff\xfe\0 \r two\n\xef\xbb\xbf3\n").unwrap();
    let messages = rig.messages();
    let found = Vec::from_iter(messages.iter().map(|message| (offset(message), &message.body[..])));
    assert_eq!(found, [(3, &b"one"[..]), (8, b""), (9, b"\xff\xfe\0 \r two"), (19, b"\xef\xbb\xbf3")]);
    assert_eq!(messages[3].header("file_path").unwrap().content(), path.as_os_str().as_bytes());
    assert!(messages[0].decoded().is_persistent() && messages[0].decoded().timestamp.is_some());
    rig.restart();
    assert_eq!(rig.lines(), NOTHING);
}

#[test]
fn marks_and_line_ends_may_come_byte_by_byte_and_across_restarts() {
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(order));
    type Encode<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let encodings: [Encode; 3] =
        [&|text| text.into(), &|text| utf16(text, u16::to_le_bytes), &|text| utf16(text, u16::to_be_bytes)];
    for (encode, name) in encodings.into_iter().zip([None, Some("utf-16le"), Some("utf-16be")]) {
        let (mut rig, mut messages) = (Rig::new(&["*.log"]), Vec::new());
        for byte in encode("\u{feff}\u{100}\u{a00}\u{100}\r\nb\nheld") {
            rig.append("a.log", [byte]);
            messages.extend(rig.messages());
            rig.restart();
        }
        assert_eq!(
            Vec::from_iter(messages.iter().map(|it| &it.body)),
            [&encode("\u{100}\u{a00}\u{100}"), &encode("b")]
        );
        assert_eq!(messages[1].header("file_encoding").map(|it| it.content()), name.map(str::as_bytes));
    }
}

#[test]
fn utf16_without_a_mark_keeps_its_first_nul() {
    let mut rig = Rig::new(&["*.log"]);
    rig.tailer.rules.encoding = Encoding::Utf16Be;
    rig.append("a.log", "\0a\0\r\0\n\0b\0\n");
    assert_eq!(rig.lines(), ["\0a", "\0b"]);
}

#[test]
fn a_long_line_is_cut_at_once_and_its_rest_is_skipped_even_after_a_restart() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", format!("{}\r\n{}", "a".repeat(2000), "b".repeat(3 * TURN_BYTES)));
    let messages = rig.messages();
    assert_eq!(texts(&messages), ["a".repeat(2000), "b".repeat(2000)]);
    assert_eq!(Vec::from_iter(messages.iter().map(|it| it.header("line_cut").is_some())), [false, true]);
    rig.restart();
    rig.append("a.log", "bbb\nnext\n");
    let messages = rig.messages();
    assert_eq!((texts(&messages), offset(&messages[0])), (vec!["next".to_owned()], 2006 + 3 * TURN_BYTES as i64));

    rig.tailer.rules.max_line = 4 * TURN_BYTES;
    rig.append("a.log", "c".repeat(3 * TURN_BYTES) + "\n");
    assert_eq!(rig.messages()[0].body.len(), 3 * TURN_BYTES);
}

#[test]
fn a_repeated_line_has_the_same_id_and_no_other_line_has_it() {
    let mut rig = Rig::new(&["*.log"]);
    let ids = |rig: &mut Rig| Vec::from_iter(rig.messages().iter().map(|message| message.id().unwrap()));
    rig.append("a.log", "same\n");
    let first = ids(&mut rig);
    rig.append("a.log", "same\n");
    let mut all = [first, ids(&mut rig)].concat();
    rig.stored.clear();
    rig.restart();
    assert_eq!(ids(&mut rig), all);

    rig.truncate("a.log");
    rig.append("a.log", "same\n");
    rig.append("b.log", "same\n");
    all.extend(ids(&mut rig));
    assert_eq!(HashSet::<_>::from_iter(all).len(), 4);
}

#[test]
fn reading_goes_on_at_the_first_line_that_was_not_confirmed() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", "\u{feff}1\r\n2\r\n3\r\n");
    rig.scan();
    rig.tailer.read();
    let Update { serial, piece, .. } = rig.tailer.take_findings().updates.remove(0);
    assert_eq!(piece.as_ref().unwrap().position_after(0), None);
    rig.stored.insert(serial, piece.unwrap().position_after(1).unwrap());
    rig.restart();
    assert_eq!(rig.lines(), ["2", "3"]);
}

#[test]
fn files_with_one_header_are_not_merged_and_short_ones_are_read_at_once() {
    let mut rig = Rig::new(&["*.log"]);
    for name in ["a.log", "b.log"] {
        rig.append(name, "id\n");
        rig.append(&format!("long-{name}"), format!("{}\n{name}\n", banner()));
    }
    fs::hard_link(rig.path("a.log"), rig.path("link.log")).unwrap();
    assert_eq!(sorted(rig.lines()), [&banner(), &banner(), "a.log", "b.log", "id", "id"]);
}

#[test]
fn an_inode_that_is_used_again_is_a_new_file_and_another_device_number_is_not() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", "old\n");
    assert_eq!(rig.lines(), ["old"]);
    rig.stored.values_mut().for_each(|position| position.inode.device += 1);
    rig.restart();
    rig.append("a.log", "more\n");
    assert_eq!(rig.lines(), ["more"]);

    rig.rename("a.log", "b.log");
    rig.truncate("b.log");
    rig.append("b.log", "another file, and longer\n");
    rig.restart();
    let messages = rig.messages();
    assert_eq!(texts(&messages), ["another file, and longer"]);
    assert!(messages[0].header("file_path").unwrap().content().ends_with(b"b.log"));
}

#[test]
fn the_start_at_the_end_keeps_a_line_whole_and_later_files_are_read_from_0() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", "old\n".repeat(100_000) + "half");
    rig.append("b.log", b"\xff\xfea\0\n\0");
    rig.append("empty.log", "");
    rig.tailer.scan(true);
    assert_eq!(rig.lines(), NOTHING);
    for (name, text) in
        [("a.log", " and half\n"), ("b.log", "b\0\n\0"), ("empty.log", "first\n"), ("later.log", "later\n")]
    {
        rig.append(name, text);
    }
    rig.restart();
    assert_eq!(sorted(rig.lines()), ["b\0", "first", "half and half", "later"]);
}

#[test]
fn globs_take_several_levels_and_leave_out_what_is_excluded_or_no_plain_file() {
    let mut rig = Rig::new(&["a/*/*/*.log", "b/**/*", "c/{x,y}.txt"]);
    let wanted = ["a/1/2/x.log", "b/1/2/3/x", "b/x", "c/y.txt"];
    let others =
        ["a/1/x.log", "a/1/2/3/x.log", "a/1/2/x.txt", "a/skipped/2/x.log", "b/old/x", "b/skip", "b/x.1.gz", "c/z.txt"];
    for name in wanted.iter().chain(&others) {
        rig.append(name, format!("{name}\n"));
    }
    assert!(std::process::Command::new("mkfifo").arg(rig.path("b/fifo")).status().unwrap().success());
    UnixListener::bind(rig.path("b/socket")).unwrap();
    for (link, target) in [("b/1/up", ".."), ("b/self", "self"), ("b/dangling", "none"), ("b/device", "/dev/zero")] {
        symlink(target, rig.path(link)).unwrap();
    }
    assert_eq!(sorted(rig.lines()), wanted);
    assert_eq!(rig.warnings, NOTHING);
    rig.append("a/new/new/x.log", "new\n");
    assert_eq!(rig.lines(), ["new"]);
}

#[test]
fn a_path_that_may_not_be_read_is_reported_and_stops_no_other() {
    let (mut rig, outside) = (Rig::new(&["**/*.log"]), tempfile::tempdir().unwrap());
    fs::write(outside.path().join("secret.log"), "secret\n").unwrap();
    rig.append("broker/own.log", "secret\n");
    rig.append("elsewhere/target", "linked\n");
    symlink(outside.path(), rig.path("directory")).unwrap();
    symlink(outside.path().join("secret.log"), rig.path("file.log")).unwrap();
    symlink("broker/own.log", rig.path("own.log")).unwrap();
    symlink("elsewhere/target", rig.path("fine.log")).unwrap();
    assert_eq!(rig.lines(), ["linked"]);
    for part in ["directory\" is outside", "file.log\" is outside", "broker\" is among", "own.log\" is among"] {
        assert!(rig.warnings.iter().any(|warning| warning.contains(part)), "{part}: {:?}", rig.warnings);
    }
}

#[test]
fn few_files_are_open_and_a_large_one_does_not_hold_up_the_others() {
    let mut rig = Rig::new(&["*.log"]);
    rig.tailer.rules.max_open = 2;
    rig.append("large.log", "large\n".repeat(3 * TURN_LINES));
    for round in ["first", "second"] {
        for number in 0..9 {
            rig.append(&format!("{number}.log"), format!("{round}\n"));
        }
        let lines = rig.lines();
        assert_eq!(lines.iter().filter(|line| *line == round).count(), 9);
        assert!(lines.iter().rposition(|line| line == round).unwrap() < 2 * TURN_LINES);
        assert_eq!(rig.tailer.open_files().count(), 2);
    }
}

#[test]
fn a_hint_brings_a_line_without_a_scan() {
    let mut rig = Rig::new(&["*.log"]);
    rig.tailer.rules.max_open = 1;
    let names = ["a.log", "b.log"];
    names.iter().for_each(|name| drop(rig.append(name, "old\n")));
    rig.lines();
    names.iter().for_each(|name| drop(rig.append(name, "new\n")));
    assert!(!rig.tailer.read());
    rig.tailer.heed(&names.map(|name| rig.path(name)).into());
    rig.tailer.read();
    assert_eq!(texts(&rig.confirm()), ["new", "new"]);
}

#[test]
fn patterns_that_cannot_work_are_refused_with_the_cause() {
    for (path, exclude, cause) in [
        ("logs/*.log", "x", "must begin with /"),
        ("/logs/*/../x", "x", "must not contain .."),
        ("/logs/[a.log", "x", "unclosed"),
        ("/", "x", "names no file"),
        ("/logs/*", "old/*.log", "must begin with / or **/"),
    ] {
        let error = Patterns::new(&[path.to_owned()], &[exclude.to_owned()]).err().unwrap();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}
