//! Seeded properties of the codec: what is encoded decodes to the same, and no input panics.

use leveret_protocol::frame::{self, HEAD_LEN};
use leveret_protocol::hot::{Ack, DeliverPrefix, Publish, Route};
use leveret_protocol::{
    ContentHeader, DecodeError, FieldTable, FieldValue, Frame, FrameError, FrameKind, MAX_NESTING, Method, Properties,
    RawTable, put_short_string,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

fn value() -> impl Strategy<Value = FieldValue> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(FieldValue::Bool),
        any::<i8>().prop_map(FieldValue::I8),
        any::<u8>().prop_map(FieldValue::U8),
        any::<i16>().prop_map(FieldValue::I16),
        any::<u16>().prop_map(FieldValue::U16),
        any::<i32>().prop_map(FieldValue::I32),
        any::<u32>().prop_map(FieldValue::U32),
        any::<i64>().prop_map(FieldValue::I64),
        any::<f32>().prop_map(FieldValue::F32),
        any::<f64>().prop_map(FieldValue::F64),
        any::<(u8, u32)>().prop_map(|(scale, value)| FieldValue::Decimal { scale, value }),
        any::<Vec<u8>>().prop_map(FieldValue::String),
        any::<Vec<u8>>().prop_map(FieldValue::Bytes),
        any::<u64>().prop_map(FieldValue::Timestamp),
        Just(FieldValue::Void),
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![vec(inner.clone(), 0..4).prop_map(FieldValue::Array), table_of(inner).prop_map(FieldValue::Table)]
    })
}

fn table_of(value: impl Strategy<Value = FieldValue>) -> impl Strategy<Value = FieldTable> {
    vec(("[a-zé-]{0,8}", value), 0..5).prop_map(FieldTable::from_iter)
}

/// Mostly small bytes, so that lengths often fit and decoding gets past its first field.
fn plausible_bytes() -> impl Strategy<Value = Vec<u8>> {
    let letter = prop::sample::select(&b"tbBsuIilfdDSxATFV"[..]);
    vec(prop_oneof![8 => Just(0), 2 => 0..8u8, 1 => letter, 1 => any::<u8>()], 0..40)
}

fn payload_of(method: &Method) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.encode(7, &mut bytes);
    let (frame, rest) = Frame::parse(&bytes, usize::MAX).unwrap().unwrap();
    assert_eq!((frame.kind, frame.channel, rest), (FrameKind::Method, 7, &[][..]));
    frame.payload.to_vec()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn tables_keep_their_order_and_types(table in table_of(value())) {
        let raw = table.to_raw();
        prop_assert_eq!(RawTable(&raw).validate(), Ok(()));
        prop_assert_eq!(format!("{:?}", RawTable(&raw).decode().unwrap()), format!("{table:?}"));
        for (name, _) in table.iter() {
            prop_assert!(RawTable(&raw).get(name.as_bytes()).unwrap().equals(table.get(name).unwrap()));
        }
    }

    #[test]
    fn a_damaged_table_validates_exactly_when_it_decodes(table in table_of(value()), at: prop::sample::Index, byte: u8) {
        let mut raw = table.to_raw();
        raw.push(0);
        raw.push(b'V');
        *at.get_mut(&mut raw) = byte;
        prop_assert_eq!(RawTable(&raw).validate().is_ok(), RawTable(&raw).decode().is_ok());
    }

    #[test]
    fn a_method_with_flags_and_a_table_survives(name in "\\PC{0,40}", flags: [bool; 5], arguments in table_of(value())) {
        let [passive, durable, exclusive, auto_delete, no_wait] = flags;
        let method = Method::QueueDeclare { queue: &name, passive, durable, exclusive, auto_delete, no_wait, arguments };
        let payload = payload_of(&method);
        prop_assert_eq!(Method::decode(&payload), Ok(method));
    }

    #[test]
    fn whatever_decodes_as_a_method_encodes_to_the_same_method(arguments in plausible_bytes()) {
        for class in [10, 20, 30, 40, 50, 60, 85, 90] {
            for method in (10..=120).filter(|method| method % 10 <= 2) {
                let payload = [&[0, class, 0, method], &arguments[..]].concat();
                for length in 0..=payload.len() {
                    let payload = &payload[..length];
                    let decoded = Method::decode(payload);
                    assert_eq!(Publish::decode(payload).is_some(), matches!(decoded, Ok(Method::BasicPublish { .. })));
                    assert_eq!(Ack::decode(payload).is_some(), matches!(decoded, Ok(Method::BasicAck { .. })));
                    if let Ok(method) = decoded {
                        assert_eq!(Method::decode(&payload_of(&method)), Ok(method));
                    }
                }
            }
        }
    }

    #[test]
    fn the_shortcuts_agree_with_the_table(exchange: Vec<u8>, key: Vec<u8>, tag in "[a-z]{0,9}", number: u64, flags: [bool; 2]) {
        let (exchange, routing_key, mut route) = (&exchange[..], &key[..], Vec::new());
        put_short_string(exchange, &mut route);
        put_short_string(routing_key, &mut route);
        prop_assert_eq!(Route(&route).parts(), (exchange, routing_key));

        let [mandatory, immediate] = flags;
        let payload = payload_of(&Method::BasicPublish { exchange, routing_key, mandatory, immediate });
        prop_assert_eq!(Publish::decode(&payload), Some(Publish { route: Route(&route), mandatory, immediate }));

        let (delivery_tag, [multiple, redelivered]) = (number, flags);
        let payload = payload_of(&Method::BasicAck { delivery_tag, multiple });
        prop_assert_eq!(Ack::decode(&payload), Some(Ack { delivery_tag, multiple }));

        let (mut quick, mut plain) = (Vec::new(), Vec::new());
        DeliverPrefix::new(3, &tag).encode(delivery_tag, redelivered, Route(&route), &mut quick);
        Method::BasicDeliver { consumer_tag: tag.as_bytes(), delivery_tag, redelivered, exchange, routing_key }
            .encode(3, &mut plain);
        prop_assert_eq!(quick, plain);
    }

    #[test]
    fn properties_survive(
        texts: [Option<Vec<u8>>; 3],
        headers in option::of(table_of(value())),
        delivery_mode: Option<u8>,
        timestamp: Option<u64>,
    ) {
        let headers = headers.map(|table| table.to_raw());
        let [content_type, message_id, cluster_id] = texts.each_ref().map(Option::as_deref);
        let headers = headers.as_deref().map(RawTable);
        let properties =
            Properties { content_type, headers, delivery_mode, message_id, timestamp, cluster_id, ..Default::default() };
        let bytes = properties.to_bytes();
        prop_assert_eq!(Properties::validate(&bytes), Ok(properties));
        prop_assert!(Properties::validate(&bytes[..bytes.len() - 1]).is_err());
    }

    #[test]
    fn arbitrary_bytes_are_refused_or_reproduced(first: u8, rest in plausible_bytes()) {
        let bytes = [&[first], &rest[..]].concat();
        if let Ok(properties) = Properties::validate(&bytes) {
            prop_assert_eq!(&properties.to_bytes(), &bytes);
        }
        prop_assert_eq!(ContentHeader::decode(&bytes).is_ok(), bytes.len() >= 12);
        if let Ok(Some((frame, following))) = Frame::parse(&rest, 100) {
            let mut again = Vec::new();
            frame.encode(&mut again);
            prop_assert_eq!([&again, following].concat(), rest);
        }
    }

    #[test]
    fn content_is_cut_to_the_frame_size(body in vec(any::<u8>(), 0..300), frame_max in 24..100usize) {
        let mut bytes = Vec::new();
        frame::encode_content(1, &[0, 0], &body, frame_max, &mut bytes);
        let (header, mut rest) = Frame::parse(&bytes, frame_max - frame::OVERHEAD).unwrap().unwrap();
        prop_assert_eq!(ContentHeader::decode(header.payload).unwrap().body_len, body.len() as u64);
        let mut received = Vec::new();
        while let Some((frame, following)) = Frame::parse(rest, frame_max - frame::OVERHEAD).unwrap() {
            received.extend_from_slice(frame.payload);
            rest = following;
        }
        prop_assert_eq!(received, body);
    }
}

#[test]
fn a_frame_is_judged_by_its_head() {
    let head: [u8; HEAD_LEN] = [3, 0, 1, 0xff, 0xff, 0xff, 0xff];
    assert_eq!(Frame::parse(&head[..6], 4096), Ok(None));
    assert_eq!(Frame::parse(&head, 4096), Err(FrameError::TooLarge { size: u32::MAX as usize, max: 4096 }));
    assert_eq!(Frame::parse(&[8, 0, 0, 0, 0, 0, 0, 0], 4096), Err(FrameError::BadEnd(0)));
}

#[test]
fn nesting_is_limited() {
    let nested = |levels| {
        let value = (1..levels).fold(FieldValue::Void, |inner, level| match level % 2 {
            0 => FieldValue::Array(vec![inner]),
            _ => FieldTable::new().with("k", inner).into(),
        });
        FieldTable::new().with("k", value).to_raw()
    };
    let (deepest, too_deep) = (nested(MAX_NESTING), nested(MAX_NESTING + 1));
    assert!(RawTable(&deepest).validate().is_ok() && RawTable(&deepest).decode().is_ok());
    assert_eq!(RawTable(&too_deep).validate(), Err(DecodeError::TooDeep));
    assert_eq!(RawTable(&too_deep).decode(), Err(DecodeError::TooDeep));
}

#[test]
fn integers_compare_by_value() {
    assert_eq!(FieldValue::U8(100), FieldValue::I64(100));
    assert_ne!(FieldValue::I8(-127), FieldValue::U8(129));
    assert_ne!(FieldValue::I64(1), FieldValue::Timestamp(1));
}

#[test]
fn a_long_reply_text_is_cut_between_characters() {
    let text = "é".repeat(200);
    let payload = payload_of(&Method::ChannelClose { reply_code: 404, reply_text: &text, class_id: 0, method_id: 0 });
    assert!(matches!(Method::decode(&payload), Ok(Method::ChannelClose { reply_text, .. }) if reply_text.len() == 254));
}
