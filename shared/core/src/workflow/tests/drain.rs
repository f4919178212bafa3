//! The stages of a drain, from the marks to the hook. [`super::evictions`] has the rules for single pods.

use super::objects::*;
use super::scene::{Scene, draining, scene};
use super::table::check;
use crate::model::{Hook, InstanceState, Target, TargetId, names};
use crate::plan::load::Load;
use crate::plan::{Fact, Place, Role, Tried, Unwritable};
use crate::stored::Entry;
use crate::stored::TargetState::{Deregistered, DrainingUntil, Gone, Registered};
use crate::stored::notice::Cause;

const EXCLUDE: &str = "set label node.kubernetes.io/exclude-from-external-load-balancers";

#[test]
fn an_event_only_marks() {
    let event = |cause| scene("").role(Role::Event).pods([pod("web")]).told(cause);
    check(&[
        ("a spot warning", event(spot_warning(120)), "cordon; look in 0s; no deregister; no evict"),
        ("its copy does not wait for EC2 either", event(spot_warning(120)).then(), "urgent"),
        ("other notices do", event(terminate_hook()).then(), "no urgent"),
        ("the follow-up goes on", event(spot_warning(120)).then().role(Role::FollowUp).at(15), "deregister; evict"),
    ]);
}

#[test]
fn the_instance_leaves_its_groups_unless_it_is_the_last_healthy_target() {
    let hooked = |settings| scene(settings).told(terminate_hook()).pods([pod("web")]).then();
    let last = || hooked("").targets([Entry { last: true, ..entry(WEB, Registered) }]);
    let slow = |scene: Scene| scene.with(|it| it.subject.unwritable = Some(Unwritable::Slow));
    let allowed = || hooked("").targets([entry(WEB, Registered)]);
    check(&[
        ("a deadline leaves no time to ask", scene("").told(spot_warning(120)), EXCLUDE),
        (
            "otherwise the search comes first",
            hooked(""),
            "no excluded; deregister; waiting: waiting for the search; look in 1s",
        ),
        ("a long search is looked at less often", hooked("").at(60), "look in 2s; put off for 5s"),
        ("but it is not awaited for ever", hooked("").at(180), "excluded"),
        ("though this pass's own search is", hooked("").at(180).before_balancers(), "no excluded"),
        (
            "another target is healthy",
            allowed(),
            "excluded; waiting: waiting for its targets to be deregistered; waiting names web",
        ),
        ("none is", last(), "no excluded; no deregister; last-target names web; evict shop/web"),
        (
            "a controller has dropped it already",
            hooked("").targets([Entry { last: true, ..entry(WEB, DrainingUntil(time(300))) }]),
            "excluded; no last-target; evict shop/web",
        ),
        ("it dropped one of several", hooked("").targets([entry(WEB, DrainingUntil(time(300)))]), "excluded; no evict"),
        ("its pods are gone", last().pods([pod("cni").of_daemon_set("cni")]), "excluded; no last-target"),
        ("the hook has time left", last().at(884), "no excluded"),
        ("the hook is about to end", last().at(885), "excluded"),
        (
            "a controller would undo it without the label",
            slow(allowed()),
            "no deregister; no watch; waiting: waiting for the Node's label",
        ),
        ("a slow patch of something else is no hindrance", slow(allowed().then()), "deregister"),
        ("nor to the search", slow(hooked("")), "deregister"),
        ("load balancers are turned off", hooked("load_balancers: {enabled: false}"), "no deregister; evict"),
        ("the instance lacks the cluster's tag", hooked("").untagged(), "untagged; no deregister; evict"),
        (
            "a target is due for a look",
            draining("", terminate_hook()).targets([entry(WEB, Deregistered(time(0)))]),
            "watch the targets",
        ),
    ]);
}

#[test]
fn only_a_hook_and_far_off_maintenance_wait_for_the_unlikely_groups() {
    let partly = |scene: Scene| scene.then().drain(|it| it.targets.is_partly_searched = true);
    let hooked = || partly(scene("").told(terminate_hook())).pods([pod("web")]);
    let found_late = || hooked().then().at(10).targets([Entry { last: true, ..entry(WEB, Registered) }]);
    let maintained = scene("").role(Role::Sweep).with(|it| it.maintenance = Some(time(86_400)));
    let dry = hooked().pods([]).with(|it| (it.settings.dry_run, it.is_deployed) = (true, false));
    let nodeless = |state| scene("").place(Place::Absent).state(state).told(spot_warning(120));
    check(&[
        ("the likely groups are searched", hooked().before_balancers(), "excluded; evict; no search on; no deregister"),
        ("the others have to wait", hooked().pods([]).at(3), "no search on; look in 7s; no complete"),
        ("and then go on", hooked().pods([]).at(10), "search on; look in 3s; put off for 10s; no complete"),
        ("a dry run has no time for them", dry, "search on; complete"),
        ("maintenance has time for them", partly(maintained), "no excluded"),
        ("a last target is found in one", found_late(), "last-target; no deregister"),
        ("it leaves after its pods", found_late().pods([]), "no last-target; deregister"),
        ("or under a deadline", found_late().told(spot_warning(120)), "no last-target; deregister"),
        ("the instance will never run again", hooked().at(10).state(InstanceState::ShuttingDown), "no search on"),
        ("it may yet", hooked().at(10).state(InstanceState::Stopping), "search on"),
        ("it is terminated, and its Node is gone", nodeless(InstanceState::Terminated), "no deregister"),
        ("it is not off yet", nodeless(InstanceState::ShuttingDown), "deregister"),
    ]);
}

#[test]
fn a_last_target_stays_until_its_maintenance_window_is_near() {
    const NEAR: i64 = 86_400 - 3600;
    let spared = || pod("db").with(|it| it.protected_until = Some(time(i64::from(i32::MAX))));
    let searching = || scene("").role(Role::Sweep).with(|it| it.maintenance = Some(time(86_400))).then();
    let last = || searching().targets([Entry { last: true, ..entry(WEB, Registered) }]).pods([spared()]);
    check(&[
        ("a pod is spared past the timeout", last().at(NEAR - 1), "no excluded; no evict; last-target"),
        ("a pod that must go is still there", last().pods([pod("web")]).at(900), "no excluded; evict"),
        ("only pods that stay are left", last().pods([]).at(900), "no excluded; drained; watch the targets; no look"),
        ("the search keeps failing", searching().pods([spared()]).at(900), "no excluded; deregister"),
        ("another target is healthy", last().targets([entry(WEB, Registered)]), "excluded"),
        ("the window is near", last().at(NEAR), "excluded; evict shop/db; no watch"),
        ("another cause does not wait for it", last().told(Cause::Drain).then().at(900), "excluded"),
    ]);
}

#[test]
fn a_target_that_is_registered_again_is_found_by_the_sweep_and_before_a_hook_ends() {
    let out = |cause| draining("", cause).targets([entry(WEB, Gone)]).then();
    let holding = |scene: Scene, instance: &str, port| {
        scene.with(|it| it.registered = vec![Target { id: TargetId::parse(instance).unwrap(), port: Some(port) }])
    };
    let back = |scene| holding(scene, ID, 80);
    let hooked = || out(terminate_hook());
    let swept = || out(Cause::Drain).role(Role::Sweep).facts(|it| it.targets.clear());
    check(&[
        ("the hook waits", back(hooked()), "no complete"),
        ("and the target leaves again", back(hooked()).then(), "deregister"),
        ("it is on another port", holding(hooked(), ID, 443).then(), "deregister"),
        ("the target is another instance", holding(hooked(), "i-0000000b", 80), "complete"),
        ("the group cannot be read", hooked().facts(|it| _ = it.targets.insert(WEB.into(), Fact::Failed)), "complete"),
        ("the hook waits for a pod yet", back(hooked()).pods([pod("web")]).then(), "no deregister"),
        ("the sweep finds it", back(out(Cause::Drain)).role(Role::Sweep).then(), "deregister"),
        ("no follow-up looks", back(out(Cause::Drain)).then(), "no deregister"),
        ("the sweep has to read the group", swept(), "read Targets"),
        ("unless the instance is off", swept().state(InstanceState::Stopped), "no read Targets"),
        ("or not the cluster's", swept().untagged(), "no read Targets"),
        ("or this is a dry run", swept().with(|it| it.settings.dry_run = true), "no read Targets"),
        ("or ELB is not ours to ask", swept().with(|it| it.settings.load_balancers.enabled = false), "no read Targets"),
    ]);
    let many = swept().drain(|it| it.targets.entries = (0..30).map(|n| entry(&format!("group-{n}"), Gone)).collect());
    let (first, later) = (many.plan().needs, many.at(11).plan().needs);
    assert_eq!((first.len(), later.len()), (20, 20));
    assert_ne!(first, later);
}

#[test]
fn an_exclusion_label_that_excludes_nothing_is_replaced_and_put_back() {
    let labelled = |scene: Scene, value| scene.label(names::EXCLUDE_FROM_BALANCERS, value);
    let warned = |value| labelled(scene(""), value).told(spot_warning(120));
    let restored = |scene: Scene| scene.then().at(10).told(Cause::Restore);
    let put_back = "set label node.kubernetes.io/exclude-from-external-load-balancers=false";
    let untouched = "no set label node.kubernetes.io/exclude; no remove label node.kubernetes.io/exclude";
    let forged = warned("false").then().record(|it| it.marks.last_mut().unwrap().replaced = Some("?".to_owned()));
    check(&[
        ("it says false", warned("false"), "set label node.kubernetes.io/exclude-from-external-load-balancers=true"),
        ("it says so in another way", warned("0"), "excluded"),
        ("it is empty, as kubeadm sets it", warned(""), "cordon; no excluded"),
        ("it is set to false in mid-drain", labelled(warned("0").then(), "false"), EXCLUDE),
        (
            "the targets wait for it",
            warned("false").with(|it| it.subject.unwritable = Some(Unwritable::Slow)),
            "waiting: waiting for the Node's label",
        ),
        ("the old value comes back", restored(warned("false")), put_back),
        ("or the latest one", restored(labelled(warned("0").then(), "false")), put_back),
        ("one that excluded is left alone", restored(warned("")), untouched),
        ("a forged value is dropped", restored(forged), "remove label node.kubernetes.io/exclude"),
    ]);
}

#[test]
fn a_node_is_drained_when_a_late_enough_list_shows_no_pod_and_no_volume() {
    let empty = || draining("", spot_warning(120));
    let staying = || pod("agent").of_daemon_set("logs").claiming("data");
    let searching = || scene("").told(spot_warning(120)).then().with(|it| it.load = Load::Backlog);
    check(&[
        (
            "nothing is left",
            empty().at(20),
            "drained: pods and volumes are gone after 20s; drained by 120; DrainTime is 20; DeadlineMargin is 100; PodsLeftAtDeadline is 0; no look",
        ),
        ("that is reported once", empty().then(), "no drained"),
        ("it is too late for the deadline", empty().at(120), "drained; no PodsLeftAtDeadline"),
        ("a shutdown had no deadline to meet", draining("", Cause::Shutdown), "drained; no DeadlineMargin"),
        ("a pod may just have been bound", empty().at(1), "no drained; waiting: waiting for any pod; look in 1s"),
        ("the cordon was slow to land", empty().with(|it| it.subject.writes.cordoned = Some(time(9))), "no drained"),
        ("a dry run has made no cordon", empty().at(0).with(|it| it.settings.dry_run = true), "no waiting"),
        ("the pods cannot be listed", empty().facts(|it| it.pods.clear()), "no drained; read Pods"),
        (
            "a volume is attached",
            empty().volume("data"),
            "no drained; waiting: waiting for volumes to detach; look in 2s",
        ),
        ("a pod that stays uses it", empty().volume("data").pods([staying()]), "drained"),
        ("that pod uses another", empty().volume("other").pods([staying()]), "no drained"),
        ("that pod has finished", empty().volume("data").pods([staying().finished()]), "no drained"),
        (
            "a rehearsed eviction takes its volume along",
            draining("dry_run: true", Cause::Drain).volume("data").pods([pod("db")]).tried(&Tried::Rehearsed),
            "no waiting",
        ),
        (
            "a machine that is off has nothing to drain",
            empty().state(InstanceState::Stopped).pods([pod("web")]),
            "no drained; no evict",
        ),
        ("one that runs has", empty().pods([pod("web")]), "evict; no drained"),
        ("a backlog deregisters first", searching().at(59), "no drained"),
        ("for a minute at most", searching().at(60), "drained"),
    ]);
}

#[test]
fn a_hook_is_completed_when_pods_volumes_and_connections_are_gone() {
    let hooked = || draining("", terminate_hook());
    let done = "complete hook usher-out with CONTINUE: nothing is left";
    let stuck = || hooked().pods([pod("web").ending(40)]);
    let unreachable = |scene: Scene| scene.node(|it| it.readiness.unreachable = true);
    let holding = || draining("departure: {on_timeout: hold}", terminate_hook()).pods([pod("web").ending(40)]);
    let absent =
        || scene("").place(Place::Absent).told(terminate_hook()).with(|it| it.settings.load_balancers.enabled = false);
    let found = Cause::TerminateHook { hook: Hook { token: None, ..hook("usher-out") } };
    check(&[
        ("all are gone", hooked().targets([entry(WEB, Gone)]), done),
        ("a pod is not", stuck(), "no complete; send a heartbeat"),
        ("a volume is not", hooked().volume("data"), "no complete"),
        (
            "connections are draining",
            hooked().targets([entry(WEB, DrainingUntil(time(25)))]),
            "no complete; waiting: waiting for connections to drain from web; look in 15s; no watch",
        ),
        ("a long delay is still looked at", hooked().targets([entry(WEB, DrainingUntil(time(300)))]), "look in 30s"),
        ("the delay is over", hooked().targets([entry(WEB, DrainingUntil(time(10)))]), "watch the targets; look in 2s"),
        (
            "with no hook and no pod, nothing waits for them",
            draining("", Cause::Drain).targets([entry(WEB, DrainingUntil(time(25)))]),
            "no look",
        ),
        (
            "a machine that is off has none",
            hooked().targets([entry(WEB, DrainingUntil(time(25)))]).state(InstanceState::Stopped),
            done,
        ),
        (
            "but it is deregistered first",
            hooked().targets([entry(WEB, Registered)]).state(InstanceState::Stopped).before_balancers(),
            "no complete",
        ),
        (
            "only an unreachable kubelet could end the pod",
            unreachable(stuck()).at(50),
            "complete hook usher-out with CONTINUE: the Node is unreachable, so only the machine's end can free pod shop/web",
        ),
        ("the pod still has time", unreachable(stuck()).at(49), "no complete"),
        ("the kubelet is reachable", stuck().at(50), "no complete"),
        ("`hold` waits even so", unreachable(holding()).at(50), "no complete"),
        (
            "the time is up",
            stuck().at(900),
            "complete hook usher-out with CONTINUE: the drain did not finish in 15m; drain-timeout names shop/web",
        ),
        (
            "this pass's deregistration goes first",
            stuck().targets([entry(WEB, Registered)]).at(900).before_balancers(),
            "no complete; no drain-timeout",
        ),
        ("if it has one to make", stuck().at(900).before_balancers(), "complete; drain-timeout"),
        ("`hold` holds on", holding().at(900), "no complete; drain-timeout; look in 5s"),
        ("a Node may still register", absent().at(29), "no complete; waiting: waiting for a Node that may; look in 2s"),
        ("none has", absent().at(30), done),
        ("none can, on a machine that is stopping", absent().state(InstanceState::Stopping), done),
        (
            "the sweep's notice waits less than it lives",
            absent().without_notices().found(found).with(|it| it.settings.departure.join_wait.0 *= 10).at(45),
            done,
        ),
        ("the Node was not looked for", absent().place(Place::Unknown).at(30), "no complete"),
    ]);
}

#[test]
fn a_late_drain_is_reported_and_then_left_to_the_sweep() {
    let stuck = |cause| draining("", cause).pods([pod("web").ending(40)]);
    let quick = |window| {
        let scene = scene("departure: {timeout: 1m}").role(Role::Sweep).with(|it| it.maintenance = Some(time(window)));
        scene.then().targets([]).pods([pod("web").ending(40)])
    };
    check(&[
        ("it is early yet", stuck(Cause::Drain).at(449), "no drain-stuck; look in 2s"),
        (
            "it is halfway",
            stuck(Cause::Drain).at(450),
            "drain-stuck: the drain is halfway to its timeout: waiting for these pods; drain-stuck names shop/web; drain-stuck by 900",
        ),
        (
            "the report names the groups, too",
            stuck(Cause::Drain).targets([entry(WEB, Registered)]).at(450),
            "drain-stuck names web",
        ),
        ("the timeout itself is looked at", stuck(Cause::Drain).at(899), "look in 1s; no drain-timeout"),
        ("then the follow-ups end", stuck(Cause::Drain).at(900), "drain-timeout; no look"),
        ("the deadline is looked at", stuck(spot_warning(120)).at(119), "look in 1s; no deadline-missed"),
        (
            "and is missed",
            stuck(spot_warning(120)).at(120),
            "deadline-missed names shop/web; deadline-missed by 120; PodsLeftAtDeadline is 1",
        ),
        (
            "a node that was empty has met it",
            draining("", spot_warning(120)).then().pods([pod("web")]).at(120),
            "no deadline-missed",
        ),
        ("a shutdown had none", stuck(Cause::Shutdown), "no deadline-missed"),
        ("a far deadline is left to the sweep", quick(1000).at(700), "no look"),
        ("a close one is watched", quick(1000).at(701), "look in 2s"),
        ("so is a close eviction", quick(1000).pods([pod("db").grace(600)]).at(96), "look in 2s"),
        ("and a passed one no more", quick(1000).at(1000), "no look"),
    ]);
}

#[test]
fn the_sweep_can_find_a_drain_that_owes_a_deregistration_by_its_label() {
    let owing = || scene("").told(spot_warning(120));
    assert!(owing().plan().patch.labels[names::DEREGISTERING].is_some());
    assert!(owing().then().targets([]).plan().patch.labels[names::DEREGISTERING].is_none());
}
