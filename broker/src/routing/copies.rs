//! The `CC` and `BCC` headers, with which a publisher adds routing keys.

use leveret_protocol::{RawTable, RawValue};

use crate::Error;

const CC: &str = "CC";
/// Removed before the message is stored.
pub const BCC: &str = "BCC";

#[inline]
pub fn is_header(name: &[u8]) -> bool {
    name == CC.as_bytes() || name == BCC.as_bytes()
}

pub fn check(headers: RawTable) -> Result<(), Error> {
    for name in [CC, BCC] {
        if let Some(value) = headers.get(name.as_bytes()).filter(|value| value.as_array().is_none()) {
            let found = value.decode().map_or("unknown", |value| value.type_name());
            let text = format!("invalid message: {{unacceptable_type_in_header,\"{name}\",{found}}}");
            return Err(Error::precondition_failed(text));
        }
    }
    Ok(())
}

/// Passes over what could not be a routing key: anything but a string, and a string of more than 255 bytes.
pub fn keys<'a>(headers: RawTable<'a>) -> impl Iterator<Item = &'a [u8]> {
    let lists = [CC, BCC].into_iter().filter_map(move |name| headers.get(name.as_bytes())?.as_array());
    lists.flatten().filter_map(RawValue::as_string).filter(|key| u8::try_from(key.len()).is_ok())
}
