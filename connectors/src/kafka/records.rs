//! Batches of records, as they are stored and sent. It does no I/O.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::records::{
    Compression as Codec, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions,
};
use leveret_flow::compression::Compression;

/// Of one batch, once it is expanded.
const LARGEST_BATCH: usize = 128 << 20;
/// No further batch of an answer is expanded once this much has been. The next fetch asks for it again.
const ENOUGH_BYTES: usize = 4 << 20;
const MOST_RECORDS: u32 = 1_000_000;
/// A batch's offset and length.
const FRAMING: usize = 12;
/// About what a record takes in memory beside its bytes.
const RECORD_BYTES: usize = 400;
/// The Java client's snappy begins with it, and has blocks. librdkafka's is one bare block.
const SNAPPY_MARK: &[u8] = b"\x82SNAPPY\0";
const SNAPPY_HEAD: usize = 16;

/// The next batch and its first offset, unless it is cut short, as the last of an answer may be.
fn take_batch(batches: &mut Bytes) -> Option<(i64, Bytes)> {
    let mut head = &batches[..];
    let (first, length) = (head.try_get_i64().ok()?, head.try_get_u32().ok()? as usize);
    (length <= head.len()).then_some(FRAMING + length).map(|whole| (first, batches.split_to(whole)))
}

/// What the library's records do not tell of their batch.
struct Head {
    /// Compaction may have removed the last records, or all.
    next_offset: i64,
    /// Of all its records, if the broker sets their time.
    append_time: Option<i64>,
}

impl Head {
    fn read(first: i64, batch: &[u8]) -> Result<Self> {
        let mut head = &batch[FRAMING..];
        let (_epoch, format) = (head.try_get_i32()?, head.try_get_i8()?);
        ensure!(format == 2, "its records have the format of Kafka before 0.11");
        let (_checksum, attributes, last) = (head.try_get_u32()?, head.try_get_i16()?, head.try_get_i32()?);
        let (_first_time, latest_time) = (head.try_get_i64()?, head.try_get_i64()?);
        let next_offset = first.checked_add(i64::from(last) + 1).context("an offset is too large")?;
        let _producer = (head.try_get_i64()?, head.try_get_i16()?, head.try_get_i32()?);
        ensure!(head.try_get_u32()? <= MOST_RECORDS, "it has more than {MOST_RECORDS} records");
        Ok(Self { next_offset, append_time: (attributes & 8 != 0).then_some(latest_time) })
    }
}

fn read_batch(first: i64, mut batch: Bytes) -> Result<(Head, Vec<Record>)> {
    Ok((
        Head::read(first, &batch)?,
        RecordBatchDecoder::decode_with_custom_compression(&mut batch, Some(expand))?.records,
    ))
}

/// A batch as it came, with its first offset.
#[derive(Debug)]
pub struct Unreadable {
    pub record: Record,
    pub cause: anyhow::Error,
}

#[derive(Debug, Default)]
pub struct Decoded {
    /// They all come before the records.
    pub unreadable: Vec<Unreadable>,
    pub records: Vec<Record>,
    /// Where to go on.
    pub next_offset: i64,
}

/// Those from `offset` on that are committed. `aborted` has the first offset and the producer of such transactions.
pub fn decode(mut batches: Bytes, offset: i64, mut aborted: Vec<(i64, i64)>, room: &mut usize) -> Decoded {
    let (mut decoded, mut aborting) = (Decoded { next_offset: offset, ..Decoded::default() }, HashSet::new());
    aborted.sort_unstable_by(|one, other| other.cmp(one));
    while *room > 0
        && let Some((first, batch)) = take_batch(&mut batches)
    {
        let (head, records) = match read_batch(first, batch.clone()) {
            Ok(read) => read,
            Err(_) if !decoded.records.is_empty() => break,
            Err(cause) => {
                if first >= offset {
                    *room = room.saturating_sub(RECORD_BYTES + batch.len());
                    let record = Record { offset: first, value: Some(batch), ..blank(-1) };
                    decoded.unreadable.push(Unreadable { record, cause });
                }
                // What it says of its last offset may be damaged too, so it is passed one offset at a time.
                decoded.next_offset = decoded.next_offset.max(first.max(offset).saturating_add(1));
                continue;
            }
        };
        while let Some((_, producer)) = aborted.pop_if(|(first, _)| *first < head.next_offset) {
            aborting.insert(producer);
        }
        for mut record in records {
            if record.control {
                // Its key is a version and a type, and type 0 ends an aborted transaction.
                if record.key.as_ref().and_then(|key| key.get(2..4)) == Some(&[0, 0]) {
                    aborting.remove(&record.producer_id);
                }
            } else if record.offset >= offset && !(record.transactional && aborting.contains(&record.producer_id)) {
                record.timestamp = head.append_time.unwrap_or(record.timestamp);
                *room = room.saturating_sub(RECORD_BYTES + size_of(&record));
                decoded.records.push(record);
            }
        }
        decoded.next_offset = decoded.next_offset.max(head.next_offset);
    }
    decoded
}

/// For the `room` of all the partitions of one answer.
pub fn room() -> usize {
    ENOUGH_BYTES
}

/// No less than it takes in a batch.
pub fn size_of(Record { key, value, headers, .. }: &Record) -> usize {
    let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
    32 + length(key)
        + length(value)
        + headers.iter().map(|(name, value)| 10 + name.len() + length(value)).sum::<usize>()
}

fn expand(packed: &mut Bytes, codec: Codec) -> Result<Bytes> {
    let packed = std::mem::take(packed);
    Ok(Bytes::from(match codec {
        Codec::None => return Ok(packed),
        Codec::Gzip => Compression::Gzip.expand(&packed, LARGEST_BATCH)?,
        Codec::Lz4 => Compression::Lz4.expand(&packed, LARGEST_BATCH)?,
        Codec::Zstd => Compression::Zstd.expand(&packed, LARGEST_BATCH)?,
        Codec::Snappy => expand_snappy(&packed)?,
    }))
}

fn expand_snappy(packed: &[u8]) -> Result<Vec<u8>> {
    let mut raw = Vec::new();
    let mut add = |block: &[u8]| {
        let (start, length) = (raw.len(), snap::raw::decompress_len(block)?);
        ensure!(start + length <= LARGEST_BATCH, "a batch expands to more than 128 MiB");
        raw.resize(start + length, 0);
        Ok(snap::raw::Decoder::new().decompress(block, &mut raw[start..]).map(drop)?)
    };
    match packed.get(SNAPPY_HEAD..).filter(|_| packed.starts_with(SNAPPY_MARK)) {
        Some(mut blocks) => {
            while !blocks.is_empty() {
                let length = blocks.try_get_u32()? as usize;
                add(blocks.split_off(..length).context("a block of snappy is cut short")?)?;
            }
        }
        None => add(packed)?,
    }
    Ok(raw)
}

/// As one batch, which is all that a broker takes for a partition in one request.
pub fn encode(mut records: Vec<Record>, compression: Compression) -> Result<Bytes> {
    for (record, place) in records.iter_mut().zip(0..) {
        // The first has the sequence of a producer without an id, and the library keeps together what counts on.
        (record.offset, record.sequence) = (place.into(), place - 1);
    }
    let codec = match compression {
        Compression::None => Codec::None,
        Compression::Gzip => Codec::Gzip,
        Compression::Snappy => Codec::Snappy,
        Compression::Lz4 => Codec::Lz4,
        Compression::Zstd => Codec::Zstd,
    };
    let compress = |raw: &mut BytesMut, out: &mut BytesMut, _| {
        match compression {
            Compression::None => out.extend_from_slice(raw),
            Compression::Snappy => out.extend_from_slice(&snap::raw::Encoder::new().compress_vec(raw)?),
            framed => out.extend_from_slice(&framed.compress(raw)?),
        }
        Ok(())
    };
    let (mut batch, options) = (BytesMut::new(), RecordEncodeOptions { version: 2, compression: codec });
    RecordBatchEncoder::encode_with_custom_compression(&mut batch, &records, &options, Some(compress))?;
    Ok(batch.freeze())
}

/// Of no transaction, and without a key, a value or headers.
pub fn blank(timestamp: i64) -> Record {
    Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: kafka_protocol::records::TimestampType::Creation,
        offset: 0,
        sequence: -1,
        timestamp,
        key: None,
        value: None,
        headers: Default::default(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CODECS: [Compression; 5] = {
        use Compression::*;
        [None, Gzip, Snappy, Lz4, Zstd]
    };

    fn stored(first: i64, records: Vec<Record>, compression: Compression) -> Vec<u8> {
        [&first.to_be_bytes(), &encode(records, compression).unwrap()[8..]].concat()
    }

    fn of(producer_id: i64, value: &'static str) -> Record {
        Record { transactional: true, producer_id, value: Some(value.into()), ..blank(0) }
    }

    fn end_of(producer_id: i64, is_committed: bool) -> Record {
        Record { control: true, key: Some(vec![0, 0, 0, is_committed.into()].into()), ..of(producer_id, "") }
    }

    #[test]
    fn an_aborted_transaction_is_left_out_and_its_end_is_passed() {
        let log =
            [of(7, "aborted"), of(8, "other"), end_of(7, false), of(7, "again"), end_of(8, true), end_of(7, true)];
        let batches =
            Vec::from_iter(log.into_iter().zip(10..).map(|(it, offset)| stored(offset, vec![it], Compression::None)));
        let decoded = decode(batches.concat().into(), 10, vec![(10, 7)], &mut room());
        let values = Vec::from_iter(decoded.records.iter().map(|record| record.value.clone().unwrap()));
        assert_eq!((values, decoded.next_offset), (vec![Bytes::from("other"), "again".into()], 16));
        let only_an_end = decode(batches[5].clone().into(), 15, Vec::new(), &mut room());
        assert_eq!((only_an_end.records.len(), only_an_end.next_offset), (0, 16));
    }

    #[test]
    fn an_unreadable_batch_is_given_once_in_its_place_and_passed() {
        let batch = |first| stored(first, vec![blank(0), blank(0)], Compression::None);
        let mut damaged = batch(2);
        *damaged.last_mut().unwrap() ^= 1;
        let read = |batches: &[&[u8]], offset| {
            let Decoded { unreadable, records, next_offset } =
                decode(batches.concat().into(), offset, Vec::new(), &mut room());
            (Vec::from_iter(unreadable.into_iter().map(|it| it.record.value.unwrap())), records.len(), next_offset)
        };
        assert_eq!(read(&[&batch(0), &damaged, &batch(4)], 0), (vec![], 2, 2));
        assert_eq!(read(&[&damaged, &batch(4)], 2), (vec![damaged.clone().into()], 2, 6));
        assert_eq!(read(&[&damaged], 2), (vec![damaged.clone().into()], 0, 3));
        assert_eq!(read(&[&damaged], 3), (vec![], 0, 4));
    }

    #[test]
    fn snappy_is_read_in_the_java_clients_blocks_too() {
        let block = |text: &str| {
            let packed = snap::raw::Encoder::new().compress_vec(text.as_bytes()).unwrap();
            [&(packed.len() as u32).to_be_bytes()[..], &packed].concat()
        };
        let packed = [SNAPPY_MARK, &[0, 0, 0, 1, 0, 0, 0, 1], &block("one "), &block("two")].concat();
        assert_eq!(expand_snappy(&packed).unwrap(), b"one two");
        assert!(expand_snappy(&packed[..packed.len() - 1]).is_err());
        assert!(expand_snappy(&[0xff, 0xff, 0xff, 0xff, 0x0f]).unwrap_err().to_string().contains("128 MiB"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn records_come_back_from_any_offset_and_a_cut_batch_waits(
            values in prop::collection::vec(prop::option::of(prop::collection::vec(any::<u8>(), 0..50)), 1..10),
            codec in 0..CODECS.len(),
            skipped in 0..10_usize,
            cut in any::<prop::sample::Index>(),
        ) {
            let records = Vec::from_iter(values.iter().map(|it| Record { value: it.clone().map(Bytes::from), ..blank(5) }));
            let (whole, next) = (stored(100, records.clone(), CODECS[codec]), stored(200, records, CODECS[codec]));
            let answer = [&whole[..], &next[..cut.index(next.len())]].concat();
            let skipped = skipped.min(values.len());
            let decoded = decode(answer.into(), 100 + skipped as i64, Vec::new(), &mut room());
            let found = Vec::from_iter(decoded.records.iter().map(|it| it.value.as_deref().map(<[u8]>::to_vec)));
            prop_assert_eq!((&found[..], decoded.next_offset), (&values[skipped..], 100 + values.len() as i64));
        }

        #[test]
        fn damage_is_set_aside_or_waited_out(place in 8..80_usize, bits in 1..=255_u8) {
            let mut batch = stored(0, vec![of(1, "a value that is long enough")], Compression::None);
            batch[place] ^= bits;
            let records = decode(batch.into(), 0, Vec::new(), &mut room()).records;
            prop_assert!(records.iter().all(|it| it.value.as_deref() == Some(&b"a value that is long enough"[..])));
        }
    }
}
