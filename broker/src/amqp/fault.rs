//! An error on its way to the client, as the close of a channel or of the connection.

use std::fmt;

use leveret_protocol::{DecodeError, FrameError, Method, MethodId, ReplyCode};

use crate::Error;

#[derive(Debug)]
pub struct Fault {
    pub error: Error,
    /// The method that caused it, if one did.
    pub method: MethodId,
}

impl Fault {
    pub fn new(code: ReplyCode, text: impl Into<String>) -> Self {
        Error::new(code, text).into()
    }

    pub fn undecodable(payload: &[u8], error: DecodeError) -> Self {
        let code = if error == DecodeError::NotUtf8 { ReplyCode::SyntaxError } else { ReplyCode::FrameError };
        Self::new(code, format!("cannot decode method: {error}"))
            .during(MethodId::of_payload(payload).unwrap_or_default())
    }

    pub fn during(self, method: MethodId) -> Self {
        Self { method, ..self }
    }

    /// Appends `connection.close` for channel 0, and `channel.close` for any other.
    pub fn encode(&self, channel: u16, out: &mut Vec<u8>) {
        let (reply_code, reply_text) = (self.error.code.number(), &*self.to_string());
        let MethodId { class: class_id, method: method_id } = self.method;
        match channel {
            0 => Method::ConnectionClose { reply_code, reply_text, class_id, method_id }.encode(channel, out),
            _ => Method::ChannelClose { reply_code, reply_text, class_id, method_id }.encode(channel, out),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} - {}", self.error.code.name(), self.error.text)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, method: MethodId::default() }
    }
}

impl From<FrameError> for Fault {
    fn from(error: FrameError) -> Self {
        Self::new(ReplyCode::FrameError, error.to_string())
    }
}
