//! A Node that is made again has lost its record. So our Lease keeps a copy of the targets that its instance is owed, and
//! the sweep hands that to the new Node.

use crate::model::time::{Time, seconds};
use crate::model::{InstanceId, Node, digest};
use crate::plan::{Fact, Round, Subject};
use crate::stored::{Drain, Entry, Owed, OwedTargets, Record, TargetState};
use crate::workflow::spared;

/// What the sweep does with a copy.
#[derive(Debug, PartialEq)]
pub enum Review {
    Keep,
    Forget,
    /// The Node is to take in this record, as it would one that a notice had carried.
    HandOver(Box<Record>),
}

/// Gives the name by which a copy knows a Node. An instance that has none gets one that no Node has.
pub fn node_digest(node: Option<&Node>) -> String {
    digest::short(&[node.map_or("", |node| &node.uid)])
}

/// Adds the targets that the drain owes to the instance's copy. A pod's address does not outlive its Node.
pub fn copy(copies: &mut OwedTargets, instance: &InstanceId, node: Option<&Node>, mut drain: Drain, now: Time) {
    drain.keep_owed_targets();
    for entry in drain.targets.entries.into_iter().filter(|entry| entry.address.is_none()) {
        let new = || Owed { node: node_digest(node), at: now, targets: [].into() };
        let owed = copies.0.entry(instance.clone()).or_insert_with(new);
        owed.at = now;
        owed.targets.insert((entry.group, entry.port));
    }
}

/// `subject` is the one that speaks for the instance, if the sweep has found any.
pub fn review(round: Round, instance: &InstanceId, owed: &Owed, subject: Option<&Subject>) -> Review {
    if matches!(round.facts.instances.get(instance), Some(Fact::Known(it)) if it.as_ref().is_none_or(|it| it.state.is_final()))
    {
        return Review::Forget;
    }
    // The Nodes may have been listed before a newer copy's drain began.
    let Some(node) = subject.and_then(Subject::node).filter(|_| owed.at < round.began) else { return Review::Keep };
    let drain = Record::of(node).record.departure.drain;
    if node_digest(Some(node)) == owed.node {
        return if drain.is_some() { Review::Keep } else { Review::Forget };
    }
    if spared(node, round.settings).is_some() {
        return Review::Keep;
    }
    // As the targets of an earlier drain, they are added to any drain that the Node has, and change nothing else of it.
    let marked = drain.map_or(round.began, |it| it.marked) - seconds(1);
    let mut earlier = Drain { marked, may_deregister: true, returning: Some(round.now), ..Drain::default() };
    earlier.targets.entries.extend(owed.targets.iter().cloned().map(|(group, port)| Entry {
        group,
        address: None,
        port,
        state: TargetState::Gone,
        foreign: false,
        last: false,
    }));
    let mut record = Record::default();
    record.departure.drain = Some(earlier);
    Review::HandOver(Box::new(record))
}
