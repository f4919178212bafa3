//! Copies of the targets that are owed to instances which may come back. The record on a Node goes with the Node, and a
//! kubelet can register a new one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::InstanceId;
use crate::model::time::Time;

/// The copies take at most about so many bytes. All annotations of an object may have 256 KiB.
const ROOM: usize = 128 * 1024;
/// These are the bytes that JSON takes for an instance, and for a target beside its group's ARN.
const PER_INSTANCE: usize = 70;
const PER_TARGET: usize = 12;

/// Each group and port.
type Places = BTreeSet<(String, Option<u16>)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Owed {
    /// A digest of the UID of the Node that has these targets in its record.
    pub node: String,
    /// When a step last added to the copy.
    pub at: Time,
    pub targets: Places,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<SharedList>", into = "Vec<SharedList>")]
pub struct OwedTargets(pub BTreeMap<InstanceId, Owed>);

/// The instances of a pool are mostly in the same groups, so each list is stored once.
#[derive(Serialize, Deserialize)]
struct SharedList {
    targets: Places,
    instances: BTreeMap<InstanceId, (String, Time)>,
}

impl From<Vec<SharedList>> for OwedTargets {
    fn from(lists: Vec<SharedList>) -> Self {
        let copies = lists.into_iter().flat_map(|SharedList { targets, instances }| {
            instances.into_iter().map(move |(id, (node, at))| (id, Owed { node, at, targets: targets.clone() }))
        });
        Self(copies.collect())
    }
}

impl From<OwedTargets> for Vec<SharedList> {
    /// What has no room is left out. The shortest lists come first, so that a forged one crowds out no other.
    fn from(OwedTargets(copies): OwedTargets) -> Self {
        let mut lists: BTreeMap<(usize, Places), Vec<_>> = BTreeMap::new();
        for (id, Owed { node, at, targets }) in copies {
            let size = targets.iter().map(|(group, _)| group.len() + PER_TARGET).sum();
            lists.entry((size, targets)).or_default().push((id, (node, at)));
        }
        let mut room = ROOM;
        let fitting = lists.into_iter().map_while(|((size, targets), mut instances)| {
            room = room.checked_sub(size)?;
            instances.truncate(room / PER_INSTANCE);
            room -= instances.len() * PER_INSTANCE;
            Some(SharedList { targets, instances: instances.into_iter().collect() })
        });
        fitting.collect()
    }
}
