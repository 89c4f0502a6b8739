//! `/api/aliveness-test`

use axum::extract::Path;
use leveret_broker::Error;
use leveret_broker::engine::api::Settlement;
use leveret_broker::ops::{Publication, Published, QueueDeclaration, Session};
use leveret_protocol::{FieldTable, Properties, ReplyCode};

use super::{Evidence, Health};
use crate::caller::Caller;
use crate::error::ApiResult;

/// RabbitMQ's name, which the permissions of monitoring users spell out.
const TEST_QUEUE: &str = "aliveness-test";
/// Tests that run at the same time share the queue, and one may delete it under another.
const TEST_ATTEMPTS: usize = 10;

pub async fn test(caller: Caller, Path(vhost): Path<String>) -> ApiResult<Health> {
    // In a task of its own, so that a caller who hangs up leaves no message behind.
    let testing = tokio::spawn(test_aliveness(caller.session(&vhost)?));
    match testing.await? {
        Ok(is_alive) => Ok(Health::new(is_alive, "The test message did not come back", Evidence::None {})),
        Err(error) if error.code == ReplyCode::AccessRefused => Err(error.into()),
        Err(error) => Ok(Health::new(false, &error.text, Evidence::None {})),
    }
}

async fn test_aliveness(session: Session) -> Result<bool, Error> {
    let mut outcome = Ok(false);
    for _ in 0..TEST_ATTEMPTS {
        let arguments = FieldTable::new().with("x-queue-type", "classic");
        session.declare_queue(QueueDeclaration { name: TEST_QUEUE.into(), arguments, ..Default::default() }).await?;
        outcome = send_and_take_back(&session).await;
        if outcome.as_ref().map_or_else(|error| error.code != ReplyCode::NotFound, |is_back| *is_back) {
            break;
        }
    }
    // Refused while it holds the message of another test, which will delete it in its turn.
    session.delete_queue(TEST_QUEUE, false, true).await.ok();
    outcome
}

async fn send_and_take_back(session: &Session) -> Result<bool, Error> {
    let properties = &Properties::default().to_bytes();
    let message = Publication { exchange: b"", key: TEST_QUEUE.as_bytes(), properties, body: b"test_message" };
    Ok(session.publish(&[message]).await? == [Published::Stored]
        && !session.get_messages(TEST_QUEUE, 1, Settlement::Ack).await?.is_empty())
}
