//! While nothing fails, no notice is dropped: what an event asks for is done long before the sweep would find it.

use usher_core::model::names;
use usher_core::model::time::seconds;

use crate::simulation::Violation;
use crate::world::{GATE, World};

pub fn each_second(world: &mut World) -> Result<(), Violation> {
    if !world.is_calm() {
        return Ok(());
    }
    let (now, has_balancers) = (world.now, world.settings.load_balancers.enabled);
    for machine in world.machines.iter_mut().filter(|machine| machine.is_ours()) {
        let index = machine.index;
        if let (Some(warned), Some(node)) = (machine.past.warned, &machine.node) {
            let is_out =
                machine.has_taint(names::DISRUPTED) && node.unschedulable && (machine.serves() == 0 || !has_balancers);
            let is_due = now > warned.max(node.created) + seconds(6) && !machine.past.lost_record;
            Violation::unless(is_out || !is_due, 10, || {
                format!("the warning for machine {index} was not acted on in time")
            })?;
        }
        let is_new = now < machine.instance.launched + world.settings.arrival.timeout.0 && !machine.past.was_doomed;
        let is_fit = machine.past.last_held_address == Some(now)
            && machine.node.as_ref().is_some_and(|node| node.readiness.ready);
        let is_waiting = is_new && is_fit && machine.has_taint(GATE);
        machine.past.fit_since = is_waiting.then(|| machine.past.fit_since.unwrap_or(now));
        let is_forged = machine
            .node
            .as_ref()
            .and_then(|node| node.labels.get(names::INSTANCE_ID))
            .is_some_and(|label| label != machine.instance.id.as_str());
        let is_late = machine.past.fit_since.is_some_and(|since| now > since + seconds(3)) && !is_forged;
        Violation::unless(!is_late, 10, || format!("the gate of machine {index} was not opened in time"))?;
    }
    Ok(())
}
