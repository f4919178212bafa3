//! What earlier searches have found out about the account's target groups. Each is named by its digest.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::model::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownGroups {
    /// A digest of the settings that the groups' tags were judged by.
    pub settings: String,
    /// When a step last used this.
    pub updated: Time,
    /// No tags of the groups in `read` are older than this.
    pub since: Time,
    /// The groups whose tags have been read lately. For any other, `ours` and `excluded` are only hints.
    #[serde(skip_serializing_if = "is_default")]
    pub read: BTreeSet<String>,
    /// The groups that have the cluster's tag.
    #[serde(skip_serializing_if = "is_default")]
    pub ours: BTreeSet<String>,
    /// The groups that lack `load_balancers.tags`, or have been deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub excluded: BTreeSet<String>,
    /// The groups that have held an instance of the cluster, or are attached to the Auto Scaling group of one.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: BTreeSet<String>,
}

impl KnownGroups {
    pub fn keep_only(&mut self, digests: &BTreeSet<&String>) {
        for set in [&mut self.read, &mut self.ours, &mut self.excluded, &mut self.seen] {
            set.retain(|digest| digests.contains(digest));
        }
    }
}
