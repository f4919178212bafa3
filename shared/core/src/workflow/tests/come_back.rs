//! A node that is not going after all gets its targets back.

use super::objects::*;
use super::scene::{Scene, draining};
use super::table::check;
use crate::model::InstanceState;
use crate::plan::{Fact, Role, Tried};
use crate::ports::Fault;
use crate::report::Kind;
use crate::stored::Entry;
use crate::stored::TargetState::{DrainingUntil, Gone, Registered};
use crate::stored::notice::Cause;

/// The instance had left a group of the cluster when its drain was called off at 10.
fn restored(settings: &str) -> Scene {
    let scene = draining(settings, Cause::Drain).targets([entry(WEB, Gone)]).then().told(Cause::Restore);
    scene.with(|it| it.group_tags = pairs(&[("KubernetesCluster", "prod")]))
}

#[test]
fn targets_are_registered_again_with_the_clusters_groups() {
    let tagged = |settings, key, value| restored(settings).with(|it| it.group_tags = pairs(&[(key, value)]));
    let (back, refused) = ("register again with web", "no register; not-registered names web; no drain on record");
    let with_pod = |pod| restored("").targets([pod_entry(Gone)]).pods([pod]);
    let not_owed = "no register; no not-registered; no drain on record";
    let unmoved = || restored("").targets([entry(WEB, Registered)]);
    check(&[
        (
            "the group has the cluster's tag",
            restored(""),
            "uncordon; register again with web; waiting names web; drain on record; look in 2s",
        ),
        ("the record goes last", restored("").tried(&Tried::Done), "no drain on record; no not-registered; no look"),
        ("it has the controller's tag", tagged("", "elbv2.k8s.aws/cluster", "prod"), back),
        ("it has the tags of the settings", tagged("load_balancers: {tags: {team: a}}", "team", "a"), back),
        ("it has other tags", tagged("load_balancers: {tags: {team: a}}", "team", "b"), refused),
        ("it is another cluster's", tagged("", "elbv2.k8s.aws/cluster", "test"), refused),
        ("the instance lacks the cluster's tag", restored("").untagged(), refused),
        (
            "load balancers have been turned off",
            restored("").with(|it| it.settings.load_balancers.enabled = false),
            refused,
        ),
        (
            "the group has been deleted",
            restored("").facts(|it| _ = it.target_group_tags.insert(WEB.to_owned(), Fact::Known(None))),
            "no register; no drain on record; no not-registered",
        ),
        (
            "someone else had deregistered it",
            restored("").targets([Entry { foreign: true, ..entry(WEB, Gone) }]),
            "no register",
        ),
        ("a Ready pod still has the address", with_pod(ingress()), back),
        ("the pod is not Ready", with_pod(ingress().with(|it| it.ready = false)), not_owed),
        ("it has another address", with_pod(ingress().with(|it| it.address = "10.0.0.8".parse().ok())), not_owed),
        ("the pods cannot be listed", with_pod(ingress()).facts(|it| it.pods.clear()), "no register; drain on record"),
        ("the instance is not running yet", restored("").state(InstanceState::Pending), "no register; drain on record"),
        ("it is tried until the timeout", restored("").then().at(909), "drain on record"),
        (
            "and then given up",
            restored("").then().at(910),
            "not-registered: not registered again with web:80: it kept failing; no drain on record",
        ),
        ("another pass may yet deregister it", unmoved().tried(&Tried::Done), "drain on record; look in 20s"),
        ("that pass must be over", unmoved().then().at(30).tried(&Tried::Done), "no drain on record"),
        (
            "it was never allowed to leave",
            unmoved().drain(|it| it.may_deregister = false),
            "no register; no drain on record",
        ),
    ]);
}

#[test]
fn targets_stay_on_record_while_load_balancers_are_out_of_reach() {
    let switch = |scene: Scene, is_on| scene.with(|it| it.settings.load_balancers.enabled = is_on);
    let with = |entry| draining("", Cause::Drain).targets([entry]).pods([pod("web")]).then();
    let left = || with(entry(WEB, DrainingUntil(time(300))));
    let restore = |scene: Scene| {
        scene.then().at(20).told(Cause::Restore).with(|it| it.group_tags = pairs(&[("KubernetesCluster", "prod")]))
    };
    check(&[
        ("evictions wait for them no more", switch(left(), false), "evict"),
        (
            "the return names them",
            restore(switch(left(), false)),
            "not-registered: not registered again with web:80: load_balancers.enabled is false; no register",
        ),
        ("they are switched on again by then", switch(restore(switch(left(), false)), true), "register again with web"),
        ("the instance has lost its tag", restore(left().untagged()), "not-registered names web"),
        (
            "the target never left",
            restore(switch(with(Entry { last: true, ..entry(WEB, Registered) }), false)),
            "no not-registered",
        ),
    ]);
}

#[test]
fn a_classic_load_balancer_is_out_of_reach_once_its_setting_is_off() {
    const CLASSIC: &str = "loadbalancer/web";
    let with = |settings, state| draining(settings, Cause::Drain).targets([entry(CLASSIC, state)]).then();
    let on = "load_balancers: {classic: true}";
    let restored = |settings| with(settings, Gone).told(Cause::Restore);
    check(&[
        ("it is on", with(on, Registered), "deregister"),
        ("it is off", with("", Registered), "no deregister"),
        ("the sweep looks there", with(on, Gone).role(Role::Sweep), "read Targets"),
        ("and no more", with("", Gone).role(Role::Sweep), "no read Targets"),
        ("a return reads its tags", restored(on), "read TargetGroupTags"),
        (
            "or names the setting",
            restored(""),
            "no read TargetGroupTags; not-registered: not registered again with web:80: load_balancers.classic is false",
        ),
    ]);
}

#[test]
fn a_person_is_told_beforehand_of_a_group_that_is_not_ours() {
    let by_command = |scene: Scene| scene.with(|it| it.is_deployed = false);
    let found = |settings, cause| draining(settings, cause).targets([entry(WEB, Registered)]);
    let drained = || by_command(found("", Cause::Drain));
    let rehearsed = || by_command(found("dry_run: true", Cause::Drain));
    check(&[
        (
            "it has no tag of ours",
            drained(),
            "untagged-group: a restore will not; untagged-group names web; deregister",
        ),
        ("it has", drained().with(|it| it.group_tags = pairs(&[("KubernetesCluster", "prod")])), "no untagged-group"),
        ("the target has left", drained().targets([entry(WEB, Gone)]), "no untagged-group"),
        ("but only in a rehearsal", rehearsed().targets([entry(WEB, Gone)]), "untagged-group"),
        (
            "someone else took it out",
            rehearsed().targets([Entry { foreign: true, ..entry(WEB, Gone) }]),
            "no untagged-group",
        ),
        ("a function spends no call on this", found("", Cause::Drain), "no untagged-group"),
        ("nobody has asked for the drain", by_command(found("", spot_warning(120))), "no untagged-group"),
    ]);
}

#[test]
fn the_command_to_register_is_given_only_for_a_plain_arn() {
    let message = |group: &str| {
        let steps = restored("").untagged().targets([entry(group, Gone)]).plan().steps;
        steps.into_iter().find(|it| it.kind == Kind::NotRegistered).unwrap().message
    };
    let command = format!("register-targets --region eu-west-1 --target-group-arn {WEB} --targets Id={ID},Port=80`");
    assert!(message(WEB).ends_with(&command));
    for forged in [format!("{WEB}; reboot"), format!("{WEB}$(reboot)"), format!("--{WEB}")] {
        assert!(!message(&forged).contains("register-targets"), "{forged}");
    }
    assert!(message("loadbalancer/web-1").ends_with(&format!("--load-balancer-name web-1 --instances {ID}`")));
    for forged in ["loadbalancer/web; reboot", "loadbalancer/--web"] {
        assert!(!message(forged).contains("aws elb"), "{forged}");
    }
}

#[test]
fn a_pass_takes_up_ten_groups_and_the_record_keeps_only_the_rest() {
    let owing = |settings| {
        let others = (0..30).map(|number| entry(&format!("group-{number}"), Gone));
        restored(settings).drain(|it| it.targets.entries.extend(others))
    };
    let unread = |settings| owing(settings).facts(|it| it.target_group_tags.clear());
    let reads = [unread(""), owing(""), unread("dry_run: true")].map(|scene| scene.plan().needs.len());
    assert_eq!(reads, [10, 9, 31]);
    assert_ne!(unread("").plan().needs, unread("").at(11).plan().needs);

    let left = |scene: Scene| scene.plan().record.departure.drain.unwrap().targets.groups();
    assert!(left(owing("").tried(&Tried::Failed(Fault::Throttled))).contains(WEB));
    for settled in [owing("").tried(&Tried::Done), owing("").with(|it| it.group_tags.clear())] {
        let left = left(settled);
        assert_eq!((left.len(), left.contains(WEB)), (30, false));
    }
}

#[test]
fn a_new_drain_takes_over_from_one_that_is_being_undone() {
    let again = || restored("").then().at(11).told(spot_warning(131));
    let searched = || again().then().targets([]);
    let just_registered = draining("", Cause::Drain).facts(|it| it.registered.push(id()));
    let restarted = draining("", Cause::Drain).launched(5).told(spot_warning(130));
    check(&[
        ("it searches the groups anew", again(), "cordon; deregister; no register"),
        ("and once more when the other pass must be over", searched().at(30), "no deregister; look in 1s"),
        ("which it is now", searched().at(31), "deregister"),
        ("this very pass has registered it", just_registered, "deregister"),
        ("the earlier drain was of an earlier run", restarted, "deregister"),
        ("its targets are still owed", again().then().at(12).told(Cause::Restore), "register again with web"),
    ]);
    let drain = again().plan().record.departure.drain.unwrap();
    assert_eq!(drain.marked, time(11));
    let by_hand = restored("").then().at(11).told(Cause::Drain).plan().record.departure.drain.unwrap();
    assert!(!by_hand.may_deregister);
}
