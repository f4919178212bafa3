//! The API server has no index of labels, so each lookup by label scans every Node. A process that is given one
//! warning after another lists the Nodes' names once, and from then on finds them by name.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::Pass;
use super::calls::Service;
use super::memory::KEPT_FOR;
use crate::model::InstanceId;
use crate::model::names;
use crate::model::time::{Time, seconds};

/// So many lookups within [`WINDOW`] are a storm, and have cost the API server about as much as the list does.
const LOOKUPS: usize = 16;
const WINDOW: Duration = seconds(10);

/// The Nodes that are labelled with each instance. Like the label, it is a hint that `providerID` must confirm.
#[derive(Default)]
pub(super) struct Directory(RefCell<State>);

#[derive(Default)]
struct State {
    latest_lookups: VecDeque<Time>,
    expires: Time,
    names: BTreeMap<InstanceId, BTreeSet<String>>,
}

impl Directory {
    pub fn names_of(&self, instance: &InstanceId, now: Time) -> BTreeSet<String> {
        let state = self.0.borrow();
        state.names.get(instance).filter(|_| now < state.expires).cloned().unwrap_or_default()
    }

    /// Returns whether it is time to make the list.
    fn count_lookup(&self, now: Time) -> bool {
        let State { latest_lookups, expires, .. } = &mut *self.0.borrow_mut();
        latest_lookups.push_back(now);
        let first = if latest_lookups.len() == LOOKUPS { latest_lookups.pop_front() } else { None };
        now >= *expires && first.is_some_and(|first| now < first + WINDOW)
    }
}

impl Pass<'_> {
    /// For a pass that has dealt with a warning, once its Node is marked.
    pub(super) async fn keep_directory(&self) {
        let (directory, now) = (&self.env.memory.directory, self.now());
        if !directory.count_lookup(now) {
            return;
        }
        let list = self.env.cluster.node_labels(names::INSTANCE_ID);
        // After a failure too it lasts, empty: a server that is struggling is not asked again with each warning.
        let mut state = State { expires: now + KEPT_FOR, ..State::default() };
        for (name, label) in self.calls.one(Service::Cluster, "list the Nodes' names", list).await.unwrap_or_default() {
            if let Ok(instance) = label.parse() {
                state.names.entry(instance).or_default().insert(name);
            }
        }
        directory.0.replace(state);
    }
}
