//! A backup that is damaged or forged, as far as a restore goes before it changes the node.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use leveret_broker::backup;
use leveret_broker::engine::api::Request;
use leveret_broker::engine::{Beginning, Budget, Engine, Input, Start};
use leveret_broker::ids::{ClientId, NodeId, Origin, QueueId};
use leveret_broker::message::{Batch, Head};
use leveret_broker::meta::{Change, first_changes};
use leveret_broker::salvage::Audit;
use leveret_storage::journal::Geometry;
use leveret_storage::{Error, SimulatedDisk};

use crate::damage::{self, Damaged, Files};
use crate::{PATTERN_MEMORY, Target, metadata, segment};

pub const TARGET: Target = Target { name: "backup", seeds, check, fixed_memory: PATTERN_MEMORY };

const NAME: &str = "backup.tar";
const TAR_BLOCK: usize = 512;
const SIZE_AT: usize = 124;

/// The definitions, and what can be read of each queue.
type Contents = (Option<Bytes>, BTreeMap<QueueId, Audit>);

static VALID: LazyLock<(Files, Contents)> = LazyLock::new(|| {
    let files = Files::from([(NAME.to_owned(), archive())]);
    damage::assert_knows_format(&files, forge);
    let contents = restore(&files[NAME]).unwrap();
    assert_eq!(contents.1[&QueueId(1)].readable, 5);
    (files, contents)
});

/// Of one queue, with messages in a segment and in memory.
fn archive() -> Vec<u8> {
    let (disk, origin) = (SimulatedDisk::new(1 << 30), Origin { node: NodeId::FOUNDER, boot: 1 });
    let (name, address) = (String::from("first"), String::from("host:1"));
    let mut changes = first_changes(&name, &address, Some(Default::default()));
    let started = Change::NodeStarted { origin, runs: vec![0], name: name.clone(), address: address.clone() };
    changes.extend([started, Change::DeclareQueue(metadata::queue("q", origin))]);
    let journal = Geometry { file: 64 << 10, ..Geometry::default() };
    let budget = Budget { journal, calm: 300, chunk: 1 << 10, ..Budget::default() };
    let start =
        Start { origin, beginning: Beginning::Found(changes), name, address, runs: vec![0], budget, salt: 1, now: 0 };
    let (mut engine, mut writer) = Engine::start(Arc::new(disk.clone()), start).unwrap();

    for step in 0..100 {
        engine.set_time(step * 50);
        if step % 20 == 10 {
            let mut bytes = Vec::new();
            Head { route: b"\x00\x01q", envelope: &[], properties: &[0, 0] }.write(80, &mut bytes);
            bytes.extend([step as u8; 80]);
            let batch = Batch { count: 1, persistent: true, bytes: bytes.into(), ..Batch::default() };
            engine.input(Input::Request(ClientId(1), Request::Publish { queue: QueueId(1), ticket: step, batch }));
        }
        engine.turn();
        let mut output = std::mem::take(engine.output());
        writer.commit(&mut output.records).unwrap();
        engine.input(Input::Synced(writer.status()));
        for job in output.jobs {
            job.run(&disk, |done| engine.input(Input::Done(done))).unwrap();
        }
    }
    let (backup, mut archive) = (engine.backup(), Vec::new());
    assert!(backup.segments().next().is_some());
    backup.write(&disk, &mut archive).unwrap();
    archive
}

/// Besides the usual, a queue's entry under another name that has the same checksum by tar's reckoning.
fn seeds() -> Vec<Vec<u8>> {
    let at = VALID.0[NAME].chunks(TAR_BLOCK).position(|block| block.starts_with(b"log-1")).unwrap() * TAR_BLOCK;
    let ([low, high], swap) = ((at as u16).to_le_bytes(), b'l' ^ b'o');
    [vec![0, damage::FLIP, 0, low, high, swap, swap, 0, 0]].into_iter().chain(damage::seeds(&VALID.0)).collect()
}

/// The headers are left alone, since a library reads those.
fn forge(mut rest: &mut [u8]) {
    let size_in = |header: &[u8]| usize::from_str_radix(str::from_utf8(&header[SIZE_AT..][..11]).ok()?, 8).ok();
    while let Some((header, following)) = rest.split_at_mut_checked(TAR_BLOCK)
        && let Some(size) = size_in(header)
        && let Some((content, following)) = following.split_at_mut_checked(size.next_multiple_of(TAR_BLOCK))
    {
        if header.starts_with(b"segment-") {
            segment::forge(&mut content[..size]);
        } else if header.starts_with(b"log-") && size >= 4 {
            damage::seal(content, 0..size);
        }
        rest = following;
    }
}

fn restore(archive: &[u8]) -> Result<Contents, Error> {
    let disk = damage::disk_with(&Files::new());
    let salvage = backup::unpack(archive, &disk)?;
    Ok((salvage.topology.as_ref().map(|topology| topology.encode()), salvage.audit(&disk, |_| true)?))
}

fn check(input: &[u8]) -> bool {
    let (valid, whole) = &*VALID;
    let Damaged { files, is_forged, .. } = damage::inflict(input, valid, forge);
    let Some(Ok(contents)) = files.get(NAME).map(|archive| restore(archive)) else { return false };
    let is_loss_reported = contents.0 == whole.0 && contents.1.values().any(|audit| audit.unreadable > 0);
    assert!(is_forged || is_loss_reported || contents == *whole, "damage was read, or passed over in silence");
    true
}
