//! The wrappings that an event picks up on its way: SQS, SNS, a Lambda failure record, the AWS CLI's output.

use serde::Deserialize;
use serde_json::Value;

use super::{Event, EventError, Reader, Reading, fields, lifecycle};
use crate::stored::message::{self, Message};

/// A dead letter from a queue behind a topic, as the AWS CLI prints it, is five deep.
const DEPTH_LIMIT: usize = 12;

#[derive(Deserialize)]
pub struct QueueRecord {
    #[serde(rename = "messageId")]
    pub id: String,
    #[serde(default)]
    pub body: String,
}

/// Gives the messages of an SQS batch, or `None` if the payload is something else.
pub fn queue_records(payload: &Value) -> Result<Option<Vec<QueueRecord>>, EventError> {
    match payload.get("Records") {
        Some(records) if records.get(0).is_none_or(|first| first.get("Sns").is_none()) => fields(records, "Records"),
        _ => Ok(None),
    }
}

pub fn open(reader: &Reader<'_>, payload: &Value, depth: usize) -> Result<Reading, EventError> {
    if depth > DEPTH_LIMIT {
        return Err(EventError::Nested(DEPTH_LIMIT));
    }
    let inner = |value: &Value| open(reader, value, depth + 1);
    let first_of = |keys: &[&str]| keys.iter().find_map(|key| payload.get(key));
    if let Some(items) = payload.as_array() {
        return items.iter().try_fold(Reading::default(), |mut all, item| {
            all.extend(inner(item)?);
            Ok(all)
        });
    }
    if let Some(version) = payload.get(message::VERSION_KEY) {
        return match fields(version, message::VERSION_KEY)? {
            ..=message::VERSION => our_message(fields(payload, "")?),
            newer => Err(EventError::Newer(newer)),
        };
    }
    if let Some(wrapped) = first_of(&["Records", "Messages", "Sns", "requestPayload"]) {
        return inner(wrapped);
    }
    if let Some(Value::String(body)) = first_of(&["body", "Body"]) {
        return inner(&serde_json::from_str(body.trim_start_matches('\u{feff}'))?);
    }
    if let Some(Value::String(notification)) = payload.get("Message") {
        // A topic may carry prose for people as well. What begins like JSON was meant for a program.
        return if notification.trim_start().starts_with('{') {
            inner(&serde_json::from_str(notification)?)
        } else {
            Ok(Reading::ignored("the SNS message is not an event"))
        };
    }
    if let Some(Value::String(name)) = payload.get("Event") {
        return Ok(Reading::ignored(format!("`{name:.100}` asks for nothing")));
    }
    if payload.get("LifecycleTransition").is_some() {
        return direct_lifecycle_action(reader, payload);
    }
    reader.bus_event(payload)
}

/// A message with nothing that this release can act on is refused, so that the dead-letter queue keeps it.
fn our_message(work: Message) -> Result<Reading, EventError> {
    let unknown: Vec<&str> = work.notices.iter().filter_map(|notice| notice.cause.unknown_kind()).collect();
    match unknown.first() {
        Some(kind) if unknown.len() == work.len() => Err(EventError::UnknownCauses((*kind).to_owned())),
        _ => Ok(Reading { work, ..Reading::default() }),
    }
}

/// A hook can send to SQS or SNS by itself, with the fields at the top level.
fn direct_lifecycle_action(reader: &Reader<'_>, payload: &Value) -> Result<Reading, EventError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Head {
        request_id: Option<String>,
        time: Option<crate::model::time::Time>,
    }
    let Head { request_id, time } = fields(payload, "")?;
    lifecycle::action(&Event { reader, id: request_id, at: time.unwrap_or(reader.now) }, payload, "")
}
