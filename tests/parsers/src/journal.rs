//! A journal that is damaged or forged.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use leveret_storage::journal::{self, Geometry, LogId, Recovered, Remains, StoredLog};
use leveret_storage::{Error, Parcel, SimulatedDisk};

use crate::Target;
use crate::damage::{self, Damaged, Files};

pub const TARGET: Target = Target { name: "journal", seeds, check, fixed_memory: 256 << 10 };

const SMALL: Geometry = Geometry { file: 1024, least_files: 5, most_files: 5 };
const FILE_HEADER: usize = 41;
/// Where that header has the position of the first record.
const FIRST_AT: u8 = 20;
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

/// To which of three logs, whether as a base, and what. Some are large enough to be stored in pieces.
fn written() -> impl Iterator<Item = (LogId, bool, Parcel)> {
    (0..47u8).map(|number| {
        let parcel = Parcel::new(&number, vec![vec![number; usize::from(number % 5) * 20].into()]);
        (LogId((number % 3).into()), number % 18 < 3, parcel)
    })
}

/// The ring has turned, so stale records lie about.
static VALID: LazyLock<Valid> = LazyLock::new(|| {
    let disk = damage::disk_with(&Files::new());
    let (mut journal, mut history) = (recover(&disk).unwrap(), vec![Logs::new()]);
    for (log, is_base, parcel) in written() {
        match is_base {
            true => journal.ledger.rebase(log, parcel),
            false => journal.ledger.append(log, parcel),
        }
        sync(&mut journal);
        history.push(journal::inspect(&disk, SMALL).unwrap());
    }
    let before = damage::files_of(&disk);
    journal.ledger.witness();
    sync(&mut journal);
    let files = damage::files_of(&disk);
    damage::assert_knows_format(&files, forge);
    let [newest] =
        Vec::from_iter(files.keys().filter(|&name| before[name] != files[name]).cloned()).try_into().unwrap();
    let at = files[&newest].iter().zip(&before[&newest]).position(|(new, old)| new != old).unwrap();
    Valid { files, history, end: (newest, at..at + RECORD_HEADER) }
});

/// Besides the usual, each file forged to begin at the largest position there is, and with the start of each other.
fn seeds() -> Vec<Vec<u8>> {
    let files = || 0..SMALL.least_files as u8;
    let twins = files().flat_map(|to| files().map(move |from| vec![0, damage::COPY, to, 0, 0, from, 0, 0, 60]));
    let overflowing = files().map(|file| vec![1, damage::FILL, file, FIRST_AT, 0, 8, 0xff, 0, 0]);
    overflowing.chain(twins).chain(damage::seeds(&VALID.files)).collect()
}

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

/// Salvage may miss any record. It must not make one up, or change its log or its kind.
fn assert_is_genuine(salvaged: &BTreeMap<LogId, Remains>) {
    static WRITTEN: LazyLock<Vec<(LogId, bool, Parcel)>> = LazyLock::new(|| written().collect());
    for (&log, Remains { base, entries }) in salvaged {
        let mut found = base.iter().map(|base| (true, base)).chain(entries.iter().map(|entry| (false, entry)));
        assert!(
            found.all(|(is_base, parcel)| WRITTEN.contains(&(log, is_base, parcel.clone()))),
            "damage was salvaged"
        );
    }
}

fn check(input: &[u8]) -> bool {
    let Damaged { files, is_forged, is_misdirected } = damage::inflict(input, &VALID.files, forge);
    let disk = damage::disk_with(&files);
    let salvaged = journal::salvage(&disk, None);
    if !is_forged {
        assert_is_genuine(salvaged.as_ref().unwrap());
    }
    let mut journal = match recover(&disk) {
        Ok(journal) => journal,
        Err(error) => {
            assert!(matches!(error, Error::Damaged { .. }) || is_forged, "{error}");
            assert!(damage::files_of(&disk) == files, "the files are left as they were");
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
        let salvaged = salvaged.unwrap();
        let is_salvaged = |(id, log): (&LogId, &StoredLog)| {
            salvaged[id].base.as_ref() == Some(&log.base) && salvaged[id].entries == log.entries
        };
        assert!(!has_its_end || is_misdirected || journal.logs.iter().all(is_salvaged), "salvage finds no less");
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
