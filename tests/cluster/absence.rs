//! Nodes that are away: what becomes of their queues, and what happens when they come back.

use futures_util::StreamExt;
use lapin::options::{QueueDeclareOptions, QueueDeleteOptions};
use lapin::types::FieldTable;

use crate::observe::{members, unnoticed};
use crate::support::client::Client;
use crate::support::{Node, cluster, get, in_time, wait_until};

async fn assert_refused<T>(node: &Node, operation: impl AsyncFnOnce(&Client) -> lapin::Result<T>) {
    let refusal = in_time("a refusal", operation(&node.client().await)).await.err().unwrap().to_string();
    assert!(refusal.contains("NOT_FOUND - home node 'node3@"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_nodes_local_queues_refuse_all_but_bindings_and_keep_their_messages_if_durable() {
    let [first, second, mut home] = cluster();
    let (owner, client) = (home.client().await, first.client().await);
    let queues = [("durable", QueueDeclareOptions::durable()), ("transient", QueueDeclareOptions::default())];
    for (queue, options) in queues {
        owner.declare_with(queue, options, FieldTable::default()).await.unwrap();
        owner.publish(queue, 0..5, 16).await;
    }
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    owner.declare_with("exclusive", exclusive, FieldTable::default()).await.unwrap();
    let watcher = second.client().await;
    let watching = watcher.consume("durable").await;
    home.kill();

    assert!(in_time("the cancellation", watching.all(async |delivery| delivery.is_ok())).await);
    watcher.connection.close(200, "".into()).await.unwrap();
    for (queue, options) in queues {
        let (name, table) = (|| queue.into(), FieldTable::default);
        assert_refused(&first, async |it| it.count(queue).await).await;
        assert_refused(&first, async |it| it.declare_with(queue, options, table()).await).await;
        assert_refused(&first, async |it| {
            it.channel.basic_consume(name(), "".into(), Default::default(), table()).await
        })
        .await;
        assert_refused(&first, async |it| it.channel.basic_get(name(), Default::default()).await).await;
        assert_refused(&first, async |it| it.channel.queue_purge(name(), Default::default()).await).await;
        let if_empty = QueueDeleteOptions { if_empty: true, ..Default::default() };
        assert_refused(&first, async |it| it.channel.queue_delete(name(), if_empty).await).await;
        client.channel.queue_bind(name(), "amq.fanout".into(), "".into(), Default::default(), table()).await.unwrap();
        assert!(in_time("a nack", client.send(queue, 5, 16).await.unwrap()).await.unwrap().is_nack());
    }
    // Another queue's confirm does not make up for it.
    client.declare("alive").await;
    let table = FieldTable::default();
    client.channel.queue_bind("alive".into(), "amq.fanout".into(), "".into(), Default::default(), table).await.unwrap();
    let to_all =
        client.channel.basic_publish("amq.fanout".into(), "".into(), Default::default(), b"", Default::default());
    assert!(in_time("a nack", to_all.await.unwrap()).await.unwrap().is_nack());

    let list = || first.ctl(&["list_queues", "--silent", "name", "state"]).success();
    wait_until("the exclusive queue to go", || list() == "alive\trunning\ndurable\tdown\ntransient\tdown\n");
    home.up();
    wait_until("the transient queue to go", || list() == "alive\trunning\ndurable\trunning\n");
    client.expect("durable", 0..5).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_nodes_queue_can_be_deleted_and_declared_elsewhere() {
    let [first, _second, mut home] = cluster();
    let (owner, client) = (home.client().await, first.client().await);
    owner.declare("orders").await;
    owner.publish("orders", 100..105, 16).await;
    home.kill();
    assert_refused(&first, async |it| it.count("orders").await).await;

    assert_eq!(client.channel.queue_delete("orders".into(), Default::default()).await.unwrap(), 0);
    client.declare("orders").await;
    client.publish("orders", 0..3, 16).await;
    home.up();
    home.client().await.expect("orders", 0..3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_was_forgotten_while_it_slept_confirms_and_disturbs_nothing() {
    let [mut sleeper, second, _third] = cluster();
    let stale = sleeper.client().await;
    stale.declare_quorum("q").await;
    assert_eq!(second.wait_for_members("q", 3), 0);
    sleeper.freeze();
    let confirm = stale.send("q", u64::MAX, 16).await.unwrap();
    wait_until("its removal", || second.ctl(&["forget_cluster_node", "node1"]).code == Some(0));
    wait_until("two replicas", || members(&second, "q") == ["node2", "node3"]);

    let reign = || ["leader", "term", "members"].map(|field| get(&second, "queues/%2f/q")[field].clone());
    let before = reign();
    unnoticed(&second, &["q"], || {
        sleeper.thaw();
        wait_until("it to stop serving", || !sleeper.is_serving());
        sleeper.wait_for_log("has been removed");
        sleeper.kill();
        sleeper.spawn(&mut sleeper.command());
        wait_until("it to learn again", || sleeper.log().matches("has been removed").count() == 2);
    })
    .await;
    assert!(!in_time("an answer", confirm).await.is_ok_and(|answer| answer.is_ack()));
    assert_eq!(reign(), before);
    second.wait_for_cluster(2);
}

/// Each time the first node stops early, and misses confirmed messages.
#[tokio::test(flavor = "multi_thread")]
async fn any_two_nodes_bring_a_stopped_cluster_back_whichever_starts_first() {
    let mut nodes: [Node; 3] = cluster();
    nodes[0].client().await.declare_quorum("q").await;
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for ([early, next, late], end) in orders.into_iter().zip([Node::kill, Node::terminate, Node::kill].iter().cycle()) {
        let client = nodes[2].client().await;
        client.publish("q", 0..50, 100).await;
        end(&mut nodes[0]);
        client.publish("q", 50..100, 100).await;
        nodes[1..].iter_mut().for_each(end);

        let alone = &mut nodes[early];
        alone.spawn(&mut alone.command());
        wait_until("its process to answer", || alone.ctl(&["ping"]).code == Some(0));
        nodes[next].up();
        nodes[early].wait_until_serving();
        let client = nodes[early].client().await;
        client.expect("q", 0..100).await;
        assert_eq!(client.count("q").await.unwrap(), 0);
        nodes[late].up();
    }
}
