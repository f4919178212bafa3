//! What a patch may do to a Node.

use usher_core::model::names;
use usher_core::model::time::{Time, seconds};
use usher_core::model::{Effect, Node};
use usher_core::stored::Record;

use super::could_be_seen;
use crate::simulation::Violation;
use crate::world::{GATE, POOL_TAINT, World};

pub fn patch(world: &World, index: usize, before: &Node, after: &Node, began: Time) -> Result<(), Violation> {
    let Some(machine) = world.machines.get(index) else { return Ok(()) };
    let past = &machine.past;
    let has = |node: &Node, key: &str| node.taints.iter().any(|taint| taint.key == key);
    let (added, removed) = (|key| !has(before, key) && has(after, key), |key| has(before, key) && !has(after, key));
    let require =
        |holds, invariant, what: &str| Violation::unless(holds, invariant, || format!("machine {index}: {what}"));

    require(!added(names::DISRUPTED) || past.was_doomed, 1, "marked for another instance's notice")?;
    if removed(GATE) {
        require(could_be_seen(past.last_held_address, began), 2, "its gate opened without an address")?;
        require(before.readiness.ready, 2, "its gate opened while it was not Ready")?;
        let is_departing = after.taints.iter().any(|taint| taint.is(names::DISRUPTED, Effect::NoSchedule));
        require(!is_departing, 2, "its gate opened while it was departing")?;
    }
    require(
        past.foreign_taints.iter().all(|taint| after.taints.contains(taint)),
        4,
        "another writer's taint was lost",
    )?;
    require(!past.foreign_cordon || after.unschedulable, 5, "another writer's cordon was undone")?;
    let is_excluded = after.labels.contains_key(names::EXCLUDE_FROM_BALANCERS);
    require(!past.foreign_exclusion || is_excluded, 5, "another writer's label was removed")?;
    if added(names::OUT_OF_SERVICE) {
        require(world.settings.fencing.enabled, 11, "fenced with fencing off")?;
        require(could_be_seen(past.last_off, began), 8, "fenced while it was not off")?;
        let has_shown_life = past.last_off.is_some_and(|off| off + seconds(1) < machine.lease && machine.lease < began);
        require(!has_shown_life, 8, "fenced after its kubelet had shown life")?;
    }
    if before.finalizers.is_empty() && !after.finalizers.is_empty() {
        require(!before.is_being_deleted, 13, "a finalizer was added during its deletion")?;
        let is_repaired = Record::of(after).record.repair_run().is_some();
        require(machine.instance.state.is_final() || is_repaired, 13, "a finalizer was added though it may run on")?;
    }
    let is_declared = world.declared.is_some() && world.declared_at < began;
    require(!(removed(POOL_TAINT) && is_declared), 9, "a pool taint was removed while it was declared")?;
    let unreadable = before.annotations.get(names::STATE).filter(|text| Record::decode(text).is_err());
    require(
        unreadable.is_none_or(|text| after.annotations.get(names::STATE) == Some(text)),
        11,
        "a corrupt record was not kept",
    )?;

    let is_under_repair = |node: &Node| Record::of(node).record.repair_run().is_some();
    if world.settings.repair.enabled && is_under_repair(after) {
        let repairs =
            world.machines.iter().filter_map(|it| it.node.as_ref()).filter(|node| is_under_repair(node)).count();
        require(repairs <= 1, 10, "more repairs run than max_at_once allows")?;
    }
    Ok(())
}
