//! A request for each message.

use anyhow::Result;
use async_trait::async_trait;

use super::Response;
use super::client::Client;
use crate::component::errand::Errand;
use crate::component::{Message, Outcome, SUCCESS};

pub struct Sender(pub Client);

#[async_trait]
impl Errand for Sender {
    async fn run(&self, message: &Message) -> Result<Outcome> {
        let Self(client) = self;
        let request = match client.http.request(message, true) {
            Ok(request) => request,
            Err(error) => return Ok(Outcome::failure(&error)),
        };
        let answer = client.ask(&request).await?;
        let (made, address) = (client.apply(&answer, message), request.address().into());
        Ok(match (answer.fault, client.http.response) {
            (Some(fault), _) => Outcome::Failure(fault, Some(made)),
            (None, Response::Body) => Outcome::Fetch(SUCCESS, made, address),
            (None, Response::Drop) => Outcome::Sent(address, Some((SUCCESS, made))),
        })
    }
}
