use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

/// Whether the rotations match makes no difference.
const PATTERNS: [&str; 2] = ["*.log", "*.log*"];

#[test]
fn a_renamed_file_is_read_first_and_until_it_is_quiet() {
    for pattern in PATTERNS {
        let mut rig = Rig::new(&[pattern]);
        let mut old = rig.append("a.log", "1\nhal");
        assert_eq!(rig.lines(), ["1"]);
        rig.rename("a.log", "a.log.1");
        rig.append("a.log", "new\n");
        rig.write(&mut old, format!("f\n{}", "old\n".repeat(10_000)));
        let lines = rig.lines();
        assert_eq!((&*lines[0], &*lines[10_001], lines.len()), ("half", "new", 10_002));
        rig.write(&mut old, "late\nlast");
        assert_eq!(rig.lines(), ["late"]);
        rig.append("a.log", "held");
        assert_eq!(rig.lines_after_grace(), ["last"]);
        rig.restart();
        assert_eq!((rig.lines_after_grace(), rig.warnings), (vec![], vec![]));
    }
}

#[test]
fn after_downtime_a_renamed_file_is_found_wherever_it_went() {
    for place in ["logs/x/a.log.1", "logs/x/other-name", "logs/x/old/a.log.1", "logs/y/deep/down/a"] {
        let mut rig = Rig::new(&["logs/*/*.log"]);
        rig.append("logs/x/a.log", "1\n");
        rig.lines();
        rig.append("logs/x/a.log", "2\n");
        rig.rename("logs/x/a.log", place);
        rig.append("logs/x/a.log", "3\n");
        rig.restart();
        assert_eq!(rig.lines(), ["2", "3"], "{place}");
    }
}

#[test]
fn rotations_that_were_missed_are_read_in_order_and_older_ones_are_not() {
    for first in ["", "1\n"] {
        for copies in [false, true] {
            let mut rig = Rig::new(&["*.log"]);
            rig.append("a.log-20270101", "before its time\n");
            rig.append("a.log", first);
            rig.lines();
            for day in 2..5 {
                rig.append("a.log", format!("{day}\n"));
                rotate(&mut rig, &format!("a.log-2027010{day}"), copies);
            }
            rig.append("a.log", "5\n");
            rig.append("a.log.bak", "no rotation\n");
            rig.restart();
            assert_eq!(rig.lines(), ["2", "3", "4", "5"], "{first:?} {copies}");
        }
    }
}

#[test]
fn a_missed_rotation_with_the_same_time_is_told_by_its_birth() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", "1\n");
    rig.lines();
    let time = rig.clock;
    // Longer than a tick of the kernel's clock.
    std::thread::sleep(Duration::from_millis(20));
    rotate(&mut rig, "a.log.2", false);
    rig.append("a.log", "2\n").set_modified(time).unwrap();
    rotate(&mut rig, "a.log.1", false);
    let born = |name| fs::metadata(rig.path(name)).unwrap().created().ok();
    let expected = Vec::from_iter((born("a.log.1") > born("a.log.2")).then_some("2"));
    assert_eq!(rig.lines(), expected);
}

fn rotate(rig: &mut Rig, to: &str, copies: bool) {
    if copies {
        rig.copy("a.log", to);
        rig.truncate("a.log");
    } else {
        rig.rename("a.log", to);
        rig.append("a.log", "");
    }
}

#[test]
fn a_file_that_went_during_downtime_is_reported() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", "1\n");
    rig.lines();
    rig.rename("a.log", "a.log.1.gz");
    rig.restart();
    assert_eq!((rig.lines(), rig.lines_after_grace()), (vec![], vec![]));
    assert!(rig.warnings[0].ends_with("is gone: any lines after its byte 2 are lost"), "{:?}", rig.warnings);
}

#[test]
fn copytruncate_is_noticed_by_size_by_head_or_by_the_last_bytes() {
    let with_banner = |text: &str| format!("{}\n{text}", banner());
    let longer = "has outgrown the position\n";
    for (old, new) in
        [("long line\n".into(), "3\n".into()), ("1\n".into(), longer.into()), (with_banner("1\n"), with_banner(longer))]
    {
        for pattern in PATTERNS {
            let mut rig = Rig::new(&[pattern]);
            rig.append("a.log", old.clone() + "unr");
            rig.lines();
            rig.append("a.log", "ead\n");
            rotate(&mut rig, "a.log.1", true);
            rig.append("a.log", &new);
            assert_eq!(rig.lines(), Vec::from_iter(["unread"].into_iter().chain(new.lines())));
            assert_eq!((rig.lines_after_grace(), rig.lines()), (vec![], vec![]));
        }
    }
}

#[test]
fn a_copy_that_matches_is_not_read_while_it_waits_for_the_truncation() {
    for (copy, first) in [("a.log.1", banner()), ("a-20270102.log", "short".into()), ("old/a.log.1", "short".into())] {
        let mut rig = Rig::new(&["**/*"]);
        rig.append("a.log", format!("{first}\n"));
        rig.copy("a.log", copy);
        rig.append("a.log", "between\n");
        assert_eq!(rig.lines(), [&first, "between"]);
        rig.truncate("a.log");
        rig.append("a.log", "new\n");
        assert_eq!((rig.lines(), rig.lines_after_grace()), (vec!["new".to_owned()], vec![]));
    }
}

#[test]
fn a_file_that_holds_only_its_header_does_not_take_anothers_copy() {
    let mut rig = Rig::new(&["*.csv"]);
    rig.append("a.csv", "id\n");
    rig.append("b.csv", "id\n1\n");
    rig.lines();
    for name in ["a.csv", "b.csv"] {
        rig.copy(name, &format!("{name}.1"));
        rig.truncate(name);
    }
    assert_eq!((rig.lines(), rig.warnings), (vec![], vec![]));
}

#[test]
fn a_truncation_of_unread_lines_is_reported_unless_there_are_copies_even_in_an_olddir() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", "");
    rig.scan();
    for day in ["1", "2"] {
        rig.append("a.log", format!("{day}\n"));
        rotate(&mut rig, &format!("old/a.log-{day}"), true);
    }
    assert_eq!(rig.lines(), ["1", "2"]);
    rig.append("a.log", "unread\n");
    rig.scan();
    rig.truncate("a.log");
    rig.scan();
    assert!(rig.warnings[0].contains("was truncated: any lines after its byte 0"), "{:?}", rig.warnings);
}

#[test]
fn a_lookalike_that_is_no_copy_is_read_after_the_grace() {
    let mut rig = Rig::new(&["*"]);
    rig.append("a.log", "id\n");
    rig.lines();
    rig.append("a-2.log", "id\n2\n");
    assert_eq!(rig.lines_after_grace(), ["id", "2"]);
}

#[test]
fn the_nuls_of_a_writer_without_append_mode_are_skipped_and_counted() {
    let mut rig = Rig::new(&["*.log"]);
    let mut writer = File::create(rig.path("a.log")).unwrap();
    rig.write(&mut writer, "old\n".repeat(50_000));
    rig.lines();
    for (line, at) in [("second", 200_000), ("third", 200_007)] {
        rig.truncate("a.log");
        rig.write(&mut writer, format!("{line}\n"));
        let messages = rig.messages();
        assert_eq!((texts(&messages), offset(&messages[0])), (vec![line.to_owned()], at));
    }
}

#[test]
fn a_deleted_file_is_pinned_then_read_to_its_end_closed_and_forgotten() {
    let mut rig = Rig::new(&["*.log"]);
    rig.tailer.rules.max_open = 1;
    let mut writer = rig.append("a.log", "1\n");
    rig.scan();
    fs::remove_file(rig.path("a.log")).unwrap();
    rig.write(&mut writer, "2");
    rig.append("b.log", "waits\n");
    rig.scan();
    assert_eq!(rig.tailer.pinned_bytes(), 3);
    assert!(rig.warnings[0].contains("max_open_files"));
    assert_eq!(rig.lines_after_grace(), ["1", "2"]);
    assert_eq!((rig.tailer.pinned_bytes(), rig.tailer.open_files().count()), (0, 0));
    assert_eq!((rig.lines(), rig.stored.len()), (vec!["waits".to_owned()], 2));
    rig.tailer.rules.forget_after = Duration::ZERO;
    rig.scan();
    assert_eq!(rig.stored.len(), 1);
}

#[test]
fn a_file_that_comes_back_or_matches_again_goes_on_where_it_was() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", "1\n");
    rig.lines();
    rig.rename("a.log", "away");
    rig.lines_after_grace();
    rig.append("away", "2\n");
    assert_eq!(rig.lines(), NOTHING);
    rig.rename("away", "b.log");
    assert_eq!(rig.lines(), ["2"]);

    rig.append("b.log", "3\n");
    for (pattern, expected) in [("*.txt", &[][..]), ("*.log", &["3"])] {
        rig.patterns = vec![pattern];
        rig.restart();
        assert_eq!(rig.lines(), expected);
    }
}

#[test]
fn no_mix_of_rotations_restarts_and_pauses_loses_repeats_or_reorders_a_line() {
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut rig = Rig::new(&[PATTERNS[seed as usize % 2]]);
        let (copies, mut written, mut rotations, mut lines) = (seed % 4 < 2, 0, 0, Vec::new());
        rig.append("a.log", "");
        rig.scan();
        for _ in 0..40 {
            match random.random_range(0..10) {
                0..4 => {
                    let more = written + random.random_range(1..300);
                    rig.append("a.log", String::from_iter((written..more).map(|number| format!("{number}\n"))));
                    written = more;
                }
                4 | 5 => {
                    for older in (1..=rotations).rev() {
                        rig.rename(&format!("a.log.{older}"), &format!("a.log.{}", older + 1));
                    }
                    rotate(&mut rig, "a.log.1", copies);
                    rotations += 1;
                }
                6 => rig.restart(),
                7 => rig.scan(),
                8 => lines.extend(rig.lines_after_grace()),
                _ => lines.extend(rig.lines()),
            }
            rig.tailer.rules.max_open = 1 + seed as usize % 5;
        }
        lines.extend(rig.lines_after_grace());
        let numbers = Vec::from_iter(lines.iter().map(|line| line.parse::<u32>().unwrap()));
        let first_wrong = numbers.iter().zip(0..).find(|(found, expected)| *found != expected);
        assert_eq!((first_wrong, numbers.len()), (None, written as usize), "seed {seed}: {:?}", rig.warnings);
    }
}
