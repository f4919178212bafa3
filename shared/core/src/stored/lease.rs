//! The annotation of our Lease, a stored format. Each load-balancer step leaves in it what the next should know.

use serde::{Deserialize, Serialize};

use super::{KnownGroups, OwedTargets, Pace, Versioned, is_default};
use crate::model::time::Time;

const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeaseRecord {
    #[serde(skip_serializing_if = "is_default")]
    pub pace: Pace,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: KnownGroups,
    #[serde(skip_serializing_if = "is_default")]
    pub owed: OwedTargets,
}

impl LeaseRecord {
    /// Every drain can do without this record, so one that cannot be read counts as empty.
    pub fn decode(text: &str) -> Self {
        let stored = serde_json::from_str::<Versioned<Self>>(text).ok();
        stored.filter(|it| it.version == VERSION).map(|it| it.record).unwrap_or_default()
    }

    pub fn encode(&self) -> Option<String> {
        serde_json::to_string(&Versioned { version: VERSION, record: self }).ok()
    }

    /// Takes in what the Lease holds.
    pub fn absorb(&mut self, stored: Self, now: Time) {
        self.pace.absorb(stored.pace, now);
        self.owed = stored.owed;
        if stored.groups.updated >= self.groups.updated {
            self.groups = stored.groups;
        }
    }
}
