//! The API server has no index of labels, so each lookup by label scans every Node. A process that is given one
//! warning after another lists the Nodes' names once, and from then on finds them by name.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::calls::Service;
use super::memory::KEPT_FOR;
use super::read::Reader;
use crate::model::time::Time;
use crate::model::{InstanceId, names};
use crate::plan::load::Lookups;

/// The Nodes that are labelled with each instance. Like the label, it is a hint that `providerID` must confirm.
#[derive(Default)]
pub(super) struct Directory(RefCell<State>);

#[derive(Default)]
struct State {
    lookups: Lookups,
    expires: Time,
    names: BTreeMap<InstanceId, BTreeSet<String>>,
}

impl Directory {
    pub fn names_of(&self, instance: &InstanceId, now: Time) -> BTreeSet<String> {
        let state = self.0.borrow();
        state.names.get(instance).filter(|_| now < state.expires).cloned().unwrap_or_default()
    }
}

/// Counts a warning whose Node has just been marked, and lists the names if that has come to pay.
pub async fn refresh(Reader { env, calls, .. }: &Reader<'_>) {
    let (directory, now) = (&env.memory.directory.0, env.clock.now());
    if !directory.borrow_mut().lookups.count(now) || now < directory.borrow().expires {
        return;
    }
    let list = env.cluster.node_labels(names::INSTANCE_ID);
    // After a failure the directory stays empty, so that a struggling server is not asked again with each warning.
    let mut state = State { expires: now + KEPT_FOR, ..State::default() };
    for (name, label) in calls.one(Service::Cluster, "list the Nodes' names", list).await.unwrap_or_default() {
        if let Ok(instance) = label.parse() {
            state.names.entry(instance).or_default().insert(name);
        }
    }
    directory.replace(state);
}
