//! `/api/migration`: the node's side of `leveretctl migrate`.

mod definitions;
mod messages;

use crate::openapi::Routes;

const MAX_REQUEST_BYTES: usize = 16 << 20;

pub fn routes() -> Routes {
    Routes::new("Migration")
        .post("/migration/definitions", definitions::adopt, "Import what Leveret can take of RabbitMQ's definitions")
        .post("/migration/messages", messages::take, "Move messages from another broker, while the request lasts")
}
