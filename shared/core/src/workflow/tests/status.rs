//! The state of a Node, as `usher status` shows it.

use super::objects::*;
use super::scene::{Scene, draining, scene};
use crate::model::time::Time;
use crate::model::{InstanceState, names};
use crate::plan::Role;
use crate::stored::TargetState::Gone;
use crate::stored::notice::Cause;
use crate::workflow::status;

/// Gives each status, with its start and its deadline, once the scene's patch is written.
fn shown(scene: Scene) -> String {
    let scene = scene.then();
    let statuses = status::of(scene.subject.node().unwrap(), scene.instance.as_ref(), &scene.settings, scene.now);
    let show = |time: Option<Time>| time.map(|it| second(it).to_string()).unwrap_or_default();
    let lines: Vec<_> = statuses.iter().map(|it| format!("{it} {}..{}", show(it.since), show(it.deadline))).collect();
    lines.join(", ")
}

#[test]
fn a_state_has_the_deadline_that_its_planner_goes_by() {
    let gated = || scene("arrival: {gates: [{taint: gate, until: [elastic-ip]}]}").taint("gate:NoSchedule");
    let maintained = |window| scene("").role(Role::Sweep).with(|it| it.maintenance = Some(time(window)));
    let cordoning = scene("departure: {responses: {spot_interruption: cordon}}");
    let busy = |cause| draining("", cause).pods([pod("web")]);
    let repaired = || scene("repair: {enabled: true}").annotation(names::REPAIR, "true");
    let returning = draining("", Cause::Drain).targets([entry(WEB, Gone)]).then().told(Cause::Restore);
    for (scene, expected) in [
        (scene(""), ""),
        (gated().launched(-30), "arriving (gate) -30..870"),
        (gated().addresses([held(address(1, "any"))]).then().addresses([]).at(50), "address-lost (gate) 50..950"),
        (maintained(90_000), "scheduled (scheduled-maintenance) 0..90000"),
        (maintained(9000), "draining (scheduled-maintenance) 0..900"),
        (scene("").told(Cause::Rebalance), "avoided (rebalance) 0.."),
        (cordoning.told(spot_warning(120)), "cordoned (spot-interruption) 0..120"),
        (busy(spot_warning(120)), "draining (spot-interruption) 0..120"),
        (scene("").told(Cause::Rebalance).at(7).told(Cause::Drain), "draining (manual, rebalance) 7..907"),
        (busy(Cause::Drain).told(terminate_hook()), "draining (lifecycle-hook, manual) 0..910"),
        (draining("", Cause::Drain), "drained (manual) 0.."),
        (draining("", terminate_hook()), "drained (lifecycle-hook) 0..900"),
        (returning.state(InstanceState::Pending), "returning 10..910"),
        (scene("").state(InstanceState::Stopped), "fenced 0.., drained (shutdown) 0..0"),
        (repaired(), "repair-requested .."),
        (repaired().role(Role::Sweep), "repairing (stopping) 0..720"),
        (scene("").taint("node-usher/disrupted=manual:NoSchedule"), "marked (its record is lost) .."),
    ] {
        assert_eq!(shown(scene), expected);
    }
}
