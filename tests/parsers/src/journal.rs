//! A journal that is damaged or forged.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use leveret_storage::journal::{self, Geometry, LogId, Recovered, StoredLog};
use leveret_storage::{Error, Parcel, SimulatedDisk};

use crate::Target;
use crate::damage::{self, Damaged, Files};

pub const TARGET: Target =
    Target { name: "journal", seeds: || damage::seeds(&VALID.files), check, fixed_memory: 256 << 10 };

const SMALL: Geometry = Geometry { file: 1024, least_files: 5, most_files: 5 };
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 54;
/// Within a record's header. The checksum follows it.
const LENGTH_AT: usize = 42;

type Logs = BTreeMap<LogId, StoredLog>;

struct Valid {
    files: Files,
    /// The logs at the start, and after each write.
    history: Vec<Logs>,
    /// The file that was written last, and the header of its last record.
    end: (String, Range<usize>),
}

/// Three logs in a ring that has turned, so that stale records lie about. Some parcels are in pieces.
static VALID: LazyLock<Valid> = LazyLock::new(|| {
    let disk = damage::disk_with(&Files::new());
    let (mut journal, mut history) = (recover(&disk).unwrap(), vec![Logs::new()]);
    for number in 0..47u8 {
        let log = LogId((number % 3).into());
        let parcel = Parcel::new(&number, vec![vec![number; usize::from(number % 5) * 20].into()]);
        match number % 18 < 3 {
            true => journal.ledger.rebase(log, parcel),
            false => journal.ledger.append(log, parcel),
        }
        sync(&mut journal);
        history.push(recover(&damage::disk_with(&damage::files_of(&disk))).unwrap().logs);
    }
    let before = damage::files_of(&disk);
    journal.ledger.witness();
    sync(&mut journal);
    let files = damage::files_of(&disk);
    damage::assert_knows_format(&files, forge);
    let newest = files.keys().find(|&name| before.get(name) != files.get(name)).unwrap().clone();
    let at = files[&newest].iter().zip(&before[&newest]).position(|(new, old)| new != old).unwrap();
    Valid { files, history, end: (newest, at..at + RECORD_HEADER) }
});

fn recover(disk: &SimulatedDisk) -> Result<Recovered, Error> {
    journal::recover(Arc::new(disk.clone()), SMALL, 1)
}

fn sync(journal: &mut Recovered) {
    journal.ledger.flush();
    journal.writer.commit(&mut journal.ledger.take_records()).unwrap();
    journal.ledger.on_synced(journal.writer.status(), |_| {});
}

fn forge(bytes: &mut [u8]) {
    let Some(salt) = bytes.get(12..20).filter(|_| bytes.starts_with(b"LEVERET")).map(<[u8]>::to_vec) else { return };
    damage::seal(bytes, 0..FILE_HEADER);
    let mut at = FILE_HEADER;
    while let Some(length) = damage::u32_at(bytes, at + LENGTH_AT).filter(|_| bytes[at..].starts_with(&salt)) {
        let payload = at + RECORD_HEADER..at + RECORD_HEADER + length;
        damage::put_checksum(bytes, payload.clone(), at + LENGTH_AT + 4);
        damage::seal(bytes, at..payload.start);
        at = payload.end;
    }
}

fn check(input: &[u8]) -> bool {
    let Damaged { files, is_forged, .. } = damage::inflict(input, &VALID.files, forge);
    let disk = damage::disk_with(&files);
    let mut journal = match recover(&disk) {
        Ok(journal) => journal,
        Err(error) => {
            assert!(matches!(error, Error::Damaged { .. }) || is_forged, "{error}");
            assert!(damage::files_of(&disk).iter().all(|(name, bytes)| files[name] == *bytes), "evidence is kept");
            return false;
        }
    };
    if !is_forged {
        // The loss of the very end cannot be told from a power cut before it was written.
        let (newest, last_record) = &VALID.end;
        let has_its_end = [0..FILE_HEADER, last_record.clone()]
            .into_iter()
            .all(|part| files.get(newest).and_then(|bytes| bytes.get(part.clone())) == VALID.files[newest].get(part));
        let possible = if has_its_end { &VALID.history[VALID.history.len() - 1..] } else { &VALID.history };
        assert!(possible.contains(&journal.logs), "damage was read, or passed over in silence");
    }

    let (log, base) = (LogId(9), Parcel::new(&"later", Vec::new()));
    journal.ledger.rebase(log, base.clone());
    sync(&mut journal);
    let again = recover(&disk);
    if !is_forged {
        journal.logs.insert(log, StoredLog { base, entries: Vec::new() });
        assert_eq!(again.unwrap().logs, journal.logs, "the journal goes on from there");
    }
    true
}
