//! The journal against power cuts, damage and a full disk.

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::sync::Arc;

use bytes::Bytes;
use leveret_storage::journal::{Geometry, LogId, Recovered, StoredLog, recover, salvage, set_aside};
use leveret_storage::{Disk, Error, Folder, Parcel, SimulatedDisk};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const SMALL: Geometry = Geometry { file: 4096, least_files: 6, most_files: 10 };

fn open(disk: &SimulatedDisk, salt: u64) -> Result<Recovered, Error> {
    recover(Arc::new(disk.clone()), SMALL, salt)
}

fn numbered(number: u64, size: usize) -> Parcel {
    Parcel::new(&number, vec![Bytes::from(vec![number as u8; size]), Bytes::new()])
}

/// Each log of these tests counts upwards, and its base is the number reached.
fn reached(log: &StoredLog) -> u64 {
    let base: u64 = leveret_storage::decode(&log.base.head).unwrap();
    for (entry, number) in log.entries.iter().zip(base + 1..) {
        assert_eq!(*entry, numbered(number, entry.blobs[0].len()));
    }
    base + log.entries.len() as u64
}

fn sync(journal: &mut Recovered) -> Result<(), Error> {
    journal.ledger.flush();
    journal.writer.commit(&mut journal.ledger.take_records())?;
    journal.writer.resize(1000)?;
    journal.ledger.on_synced(journal.writer.status(), |_| {});
    Ok(())
}

fn write_some(journal: &mut Recovered, counts: &mut BTreeMap<LogId, u64>, random: &mut StdRng, largest: usize) {
    for _ in 0..random.random_range(1..5) {
        let log = LogId(random.random_range(0..4));
        let count = counts.entry(log).or_default();
        if !journal.ledger.has_base(log) || journal.ledger.wants_base(log, 0) {
            journal.ledger.rebase(log, numbered(*count, 0));
        }
        *count += 1;
        let size = if random.random_ratio(1, 20) { largest } else { random.random_range(0..400) };
        journal.ledger.append(log, numbered(*count, size));
    }
    for log in journal.ledger.in_the_way(0, false) {
        journal.ledger.rebase(log, numbered(counts[&log], 0));
    }
}

#[test]
fn what_was_synced_survives_power_cuts_at_any_moment() {
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let disk = SimulatedDisk::new(1 << 30);
        let mut synced = BTreeMap::new();
        for _ in 0..12 {
            disk.fail_at_sync(random.random_range(1..50));
            if let Ok(mut journal) = open(&disk, random.random()) {
                let mut counts: BTreeMap<_, _> = journal.logs.iter().map(|(&id, log)| (id, reached(log))).collect();
                for (log, count) in &synced {
                    assert!(counts[log] >= *count, "seed {seed}: {log:?} lost records");
                }
                loop {
                    synced = counts.clone();
                    write_some(&mut journal, &mut counts, &mut random, 10_000);
                    if sync(&mut journal).is_err() {
                        break;
                    }
                }
            }
            disk.lose_unsynced(|| random.random_ratio(3, 4));
        }
        assert!(open(&disk, 0).is_ok(), "seed {seed}");
    }
}

#[test]
fn a_flipped_bit_is_reported_or_harmless() {
    let mut random = StdRng::seed_from_u64(1);
    let mut reported = 0;
    for _ in 0..300 {
        let disk = SimulatedDisk::new(1 << 30);
        let (mut journal, mut counts) = (open(&disk, random.random()).unwrap(), BTreeMap::new());
        for _ in 0..30 {
            write_some(&mut journal, &mut counts, &mut random, 400);
            sync(&mut journal).unwrap();
        }
        journal.ledger.witness();
        sync(&mut journal).unwrap();

        let names = disk.list().unwrap();
        let mut file = disk.open(&names[random.random_range(0..names.len())]).unwrap();
        let offset = random.random_range(0..SMALL.file);
        let flipped = [file.read(offset, 1).unwrap()[0] ^ 4];
        file.write(offset, &mut [IoSlice::new(&flipped)]).unwrap();
        match open(&disk, 0) {
            Ok(again) => assert_eq!(counts, again.logs.iter().map(|(&id, log)| (id, reached(log))).collect()),
            Err(Error::Damaged { .. }) => reported += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert!(reported > 50, "only {reported} flips hit a needed record");
}

#[test]
fn the_ring_turns_and_reopens_on_a_full_disk() {
    let disk = SimulatedDisk::new(1 << 30);
    let (mut journal, mut counts) = (open(&disk, 1).unwrap(), BTreeMap::new());
    disk.set_capacity(0);
    let mut random = StdRng::seed_from_u64(2);
    for round in 0..2000 {
        write_some(&mut journal, &mut counts, &mut random, 400);
        sync(&mut journal).unwrap();
        if round % 100 == 0 {
            journal = open(&disk, random.random()).unwrap();
        }
    }
    assert_eq!(disk.used_bytes(), SMALL.file * SMALL.least_files as u64);
}

#[test]
fn a_write_that_found_no_room_can_be_repeated() {
    let disk = SimulatedDisk::new(1 << 30);
    let mut journal = open(&disk, 1).unwrap();
    disk.set_capacity(0);
    journal.ledger.rebase(LogId(1), numbered(0, 0));
    journal.ledger.append(LogId(1), numbered(1, 50_000));
    journal.ledger.flush();
    let mut records = journal.ledger.take_records();
    assert!(journal.writer.commit(&mut records).unwrap_err().is_disk_full());
    disk.set_capacity(1 << 30);
    journal.writer.commit(&mut records).unwrap();
    assert_eq!(reached(&open(&disk, 2).unwrap().logs[&LogId(1)]), 1);
}

fn write_three_files(disk: Arc<dyn Disk>) {
    let mut journal = recover(disk.clone(), SMALL, 1).unwrap();
    journal.ledger.rebase(LogId(1), numbered(0, 0));
    for number in 1..=24 {
        journal.ledger.append(LogId(1), numbered(number, 300));
    }
    sync(&mut journal).unwrap();
    assert_eq!(reached(&recover(disk, SMALL, 2).unwrap().logs[&LogId(1)]), 24);
}

#[test]
fn a_file_that_is_missing_or_cut_short_is_reported() {
    for (name, size) in
        ["journal-0", "journal-1", "journal-2"].into_iter().flat_map(|it| [0, 1, 600].map(|size| (it, size)))
    {
        let folder = tempfile::tempdir().unwrap();
        let disk = Arc::new(Folder::open(folder.path().into()).unwrap());
        write_three_files(disk.clone());
        disk.open(name).unwrap().truncate(size).unwrap();
        assert!(matches!(recover(disk.clone(), SMALL, 3), Err(Error::Damaged { .. })), "{name} of {size}");
        disk.remove(name).unwrap();
        assert!(matches!(recover(disk, SMALL, 3), Err(Error::Damaged { .. })), "no {name}");
    }
}

#[test]
fn damage_costs_only_the_records_that_it_hits() {
    let salvaged = |disk: &SimulatedDisk| {
        assert!(matches!(open(disk, 3), Err(Error::Damaged { .. })));
        set_aside(disk, 7).unwrap();
        assert!(open(disk, 4).unwrap().logs.is_empty());
        set_aside(disk, 7).unwrap();
        let entries = salvage(disk, Some(7)).unwrap().remove(&LogId(1)).unwrap().entries;
        let numbers: Vec<u64> = entries.iter().map(|entry| leveret_storage::decode(&entry.head).unwrap()).collect();
        assert!(numbers.is_sorted() && entries.iter().zip(&numbers).all(|(entry, it)| *entry == numbered(*it, 300)));
        numbers.len()
    };
    let damaged = |damage: &dyn Fn(&SimulatedDisk)| {
        let disk = SimulatedDisk::new(1 << 30);
        write_three_files(Arc::new(disk.clone()));
        damage(&disk);
        salvaged(&disk)
    };
    let overwritten = |offset, bytes: &[u8]| {
        damaged(&|disk| disk.open("journal-1").unwrap().write(offset, &mut [IoSlice::new(bytes)]).unwrap())
    };
    assert!((0..3500).step_by(7).all(|offset| overwritten(offset, b"\xaa\xaa") >= 22));
    assert!(overwritten(0, &[0; 512]) >= 22);
    assert!(damaged(&|disk| disk.wear_out("journal-1", 100).unwrap()) >= 13);
}
