//! Our own queue messages, which are a stored format.

use serde::{Deserialize, Serialize};

use crate::model::time::Time;
use crate::stored::notice::Notice;

/// The key that marks a message as ours, and holds its format version.
pub const VERSION_KEY: &str = "node_usher";
pub const VERSION: u64 = 1;

/// Ten such messages make a batch that one pass can serve well within its time.
const NOTICES_LIMIT: usize = 25;
/// This is below the 256 KiB that every SQS queue can be set to take.
const SIZE_LIMIT: usize = 200 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub address_changes: Vec<AddressChange>,
}

/// Some Elastic IP moved, and it is not yet known which nodes that concerns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddressChange {
    /// The network interface that the address went to, if the event says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interface: Option<String>,
    pub expires: Time,
}

#[derive(Serialize)]
struct Versioned<'a> {
    node_usher: u64,
    #[serde(flatten)]
    message: &'a Message,
}

impl Message {
    pub fn of(notices: Vec<Notice>) -> Self {
        Self { notices, address_changes: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.notices.len() + self.address_changes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn has_interruption(&self) -> bool {
        self.notices.iter().any(|notice| notice.cause.is_interruption())
    }

    pub fn extend(&mut self, other: Self) {
        self.notices.extend(other.notices);
        self.address_changes.extend(other.address_changes);
    }

    /// Splits the message into parts that fit in one body each, and gives each with its body.
    pub fn split(self) -> serde_json::Result<Vec<(Self, String)>> {
        let count = self.notices.len();
        if count <= NOTICES_LIMIT {
            let body = serde_json::to_string(&Versioned { node_usher: VERSION, message: &self })?;
            if body.len() <= SIZE_LIMIT || count < 2 {
                return Ok(vec![(self, body)]);
            }
        }
        let (mut parts, mut address_changes) = (Vec::new(), self.address_changes);
        for notices in self.notices.chunks(if count > NOTICES_LIMIT { NOTICES_LIMIT } else { count / 2 }) {
            parts.extend(
                Self { notices: notices.to_vec(), address_changes: std::mem::take(&mut address_changes) }.split()?,
            );
        }
        Ok(parts)
    }

    /// Writes the message as however many bodies it takes.
    pub fn encode(&self) -> serde_json::Result<Vec<String>> {
        Ok(self.clone().split()?.into_iter().map(|(_, body)| body).collect())
    }
}
