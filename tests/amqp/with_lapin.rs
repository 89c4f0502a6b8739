//! lapin, unchanged.

use futures_util::StreamExt;
use lapin::options::{
    BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, BasicQosOptions, ConfirmSelectOptions,
    QueueDeclareOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};

use crate::support::Node;

async fn confirming_channel(connection: &Connection) -> Channel {
    let channel = connection.create_channel().await.unwrap();
    channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
    channel
}

#[tokio::test(flavor = "multi_thread")]
async fn channels_of_one_connection_work_side_by_side() {
    const COUNT: u32 = 500;
    let node = Node::start();
    let connection = node.connect().await;
    let work = async |queue: String| {
        let (channel, queue) = (confirming_channel(&connection).await, queue.as_str());
        channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), FieldTable::default()).await.unwrap();
        channel.basic_qos(7, BasicQosOptions::default()).await.unwrap();
        let options = BasicConsumeOptions::default();
        let mut consumer =
            channel.basic_consume(queue.into(), "".into(), options, FieldTable::default()).await.unwrap();

        let mut headers = FieldTable::default();
        headers.insert("queue".into(), AMQPValue::LongString(queue.into()));
        let properties =
            |n: u32| BasicProperties::default().with_delivery_mode(1 + (n % 2) as u8).with_headers(headers.clone());
        let mut confirms = Vec::new();
        for n in 0..COUNT {
            let (options, body) = (BasicPublishOptions::default(), n.to_be_bytes());
            confirms.push(channel.basic_publish("".into(), queue.into(), options, &body, properties(n)).await.unwrap());
        }
        for confirm in confirms {
            assert!(confirm.await.unwrap().is_ack());
        }
        for n in 0..COUNT {
            let delivery = consumer.next().await.unwrap().unwrap();
            assert_eq!((&delivery.data[..], &delivery.properties), (&n.to_be_bytes()[..], &properties(n)));
            delivery.ack(BasicAckOptions::default()).await.unwrap();
        }
    };
    futures_util::future::join_all((0..8).map(|n| work(format!("q{n}")))).await;
    connection.close(200, "".into()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mandatory_message_comes_back_with_its_confirm() {
    let node = Node::start();
    let connection = node.connect().await;
    let (channel, body) = (confirming_channel(&connection).await, vec![7; 300_000]);
    let options = BasicPublishOptions { mandatory: true, immediate: false };
    let confirm = channel.basic_publish("".into(), "nowhere".into(), options, &body, BasicProperties::default());
    let returned = confirm.await.unwrap().await.unwrap().take_message().unwrap();
    assert_eq!(returned.reply_code, 312);
    assert!(returned.delivery.data == body);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exclusive_queue_is_free_as_soon_as_its_owner_has_closed() {
    let node = Node::start();
    for _ in 0..20 {
        let connection = node.connect().await;
        let channel = connection.create_channel().await.unwrap();
        let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
        let queue = channel.queue_declare("mine".into(), options, FieldTable::default()).await.unwrap();
        assert_eq!(queue.name().as_str(), "mine");
        connection.close(200, "".into()).await.unwrap();
    }
}
