//! Heartbeats and completions of lifecycle hooks, also in an outage and in a dry run.

use super::objects::*;
use super::scene::{Scene, scene};
use super::table::check;
use crate::plan::{Place, Tried, Unwritable};
use crate::stored::notice::Cause;

/// A pod that is slow to end keeps the terminate hook open.
fn holding(settings: &str) -> Scene {
    scene(settings).told(terminate_hook()).pods([pod("web").ending(5000)])
}

/// The first heartbeat was sent at 0.
fn beating(settings: &str) -> Scene {
    holding(settings).tried(&Tried::Done).then()
}

#[test]
fn a_hook_gets_a_heartbeat_at_a_third_of_its_timeout() {
    let undeclared = holding("").facts(|it| it.hooks.clear()).tried(&Tried::Done).then();
    check(&[
        ("the first is sent at once", holding(""), "send a heartbeat to hook usher-out; no hook closed"),
        ("the next is not due yet", beating("").at(29), "no send; look in 1s"),
        ("now it is", beating("").at(30), "send a heartbeat"),
        ("an unread timeout may be the shortest", undeclared.at(10), "send a heartbeat"),
        ("a rehearsed one does not count", holding("").tried(&Tried::Rehearsed).then(), "send a heartbeat"),
        ("the hook has expired", holding("").tried(&Tried::Gone), "hook closed"),
        ("and gets no more", holding("").tried(&Tried::Gone).then(), "no send"),
        ("another tool's hook gets none", scene("").told(Cause::TerminateHook { hook: hook("theirs") }), "no send"),
    ]);
}

#[test]
fn a_hook_is_served_only_for_an_instance_with_the_tag() {
    check(&[
        ("the tag is missing", holding("").untagged(), "untagged: the instance has no tag of cluster prod; no send"),
        ("the tag is there", holding(""), "send a heartbeat; no untagged"),
        ("EC2 has never answered", holding("").ec2_failing(), "no send"),
        ("an earlier heartbeat vouches for the tag", beating("").at(30).ec2_failing(), "send a heartbeat"),
        ("but not before EC2 is asked", beating("").at(30).ec2_unread(), "no send"),
        ("nor if EC2 denies the instance", beating("").at(30).ec2_unaware(), "no send"),
    ]);
}

#[test]
fn a_verdict_completes_the_hook_once() {
    let empty = || scene("").told(terminate_hook()).then().targets([]).at(100);
    check(&[
        ("the node is empty", empty(), "complete hook usher-out with CONTINUE; no send; no hook closed"),
        ("the call has worked", empty().tried(&Tried::Done), "hook closed"),
        (
            "a patch is still under way",
            empty().with(|it| it.subject.unwritable = Some(Unwritable::Slow)),
            "no complete; send",
        ),
    ]);
}

#[test]
fn a_hook_is_held_until_its_timeout_while_the_node_cannot_be_read() {
    let blind = |more: &str| scene(&format!("node_selector: a=b, {more}")).place(Place::Unknown);
    check(&[
        ("before the timeout", blind("").told(terminate_hook()).at(899), "send a heartbeat; no complete"),
        (
            "at the timeout",
            blind("").told(terminate_hook()).at(900),
            "complete hook usher-out with CONTINUE: its Node could not",
        ),
        ("`hold` holds on", blind("departure: {on_timeout: hold}").told(terminate_hook()).at(900), "send; no complete"),
        ("a launch is never passed unseen", blind("").told(launch_hook()).at(900), "send; no complete"),
    ]);
}

#[test]
fn a_dry_run_keeps_alive_a_hook_that_was_held_before_it() {
    let turned_dry = |scene: Scene| scene.with(|it| it.settings.dry_run = true);
    let held = |settings| turned_dry(beating(settings));
    let unfit = scene("").not_ready_since(0).told(launch_hook());
    let launching = || turned_dry(unfit.clone().tried(&Tried::Done).then());
    check(&[
        ("the hook was held", held("").at(30), "held-in-dry-run; outlast the dry run; send a heartbeat; no patch"),
        ("the record shows that, too", held("").without_notices().found(terminate_hook()), "held-in-dry-run"),
        ("so does the notice alone", held("").place(Place::Unknown).at(899), "held-in-dry-run"),
        ("it is held until its timeout", held("").at(900), "no held-in-dry-run"),
        ("or for ever with `hold`", held("departure: {on_timeout: hold}").at(900), "held-in-dry-run"),
        (
            "a hook that began in the dry run is rehearsed",
            holding("dry_run: true"),
            "cordon; patch; no outlast; no news",
        ),
        ("as it would be done", holding(""), "cordon; news"),
        ("a rehearsed record holds nothing", held("").with(|it| it.subject.is_rehearsed = true), "no outlast"),
        ("the command's dry run sends nothing", held("").with(|it| it.is_deployed = false), "no outlast"),
        ("a launch hook was held", launching().at(899), "held-in-dry-run; send a heartbeat to hook usher-in"),
        ("until the arrival's timeout", launching().at(900), "no held-in-dry-run"),
        ("a new launch hook is rehearsed", turned_dry(unfit.clone()), "no held-in-dry-run"),
    ]);
}
