//! The load-balancer step: whom it serves, and which targets it deregisters. [`super::search_order`] has the order.

use super::objects::*;
use super::scene::{Scene, scene};
use crate::model::time::seconds;
use crate::model::{Health, InstanceState, Target, TargetHealth, TargetId, names};
use crate::plan::{Action, Place, Tried, Unwritable, Want};
use crate::ports::Fault;
use crate::stored::TargetState::{Deregistered, DrainingUntil, Gone, Registered};
use crate::stored::notice::Cause;
use crate::stored::{Drain, Entry};
use crate::workflow::departure::search::{Search, may_return};

/// The Node has its marks for a spot warning, and no group has been searched.
pub fn warned() -> Scene {
    scene("").told(spot_warning(120)).then()
}

pub fn search(scene: &Scene, is_watched: bool) -> Search {
    let mut search = Search::default();
    scene.in_round(|round| search.add(round, &scene.subject, if is_watched { Want::Look } else { Want::Nothing }));
    search
}

pub fn target(instance: &str, port: u16, health: Health) -> TargetHealth {
    TargetHealth { target: Target { id: TargetId::parse(instance).unwrap(), port: Some(port) }, health }
}

/// The group [`WEB`] is found to hold these.
fn visit(search: &mut Search, seen: &[TargetHealth]) -> Option<Action> {
    search.observe(WEB, seen, time(0));
    search.deregistration(WEB, time(9))
}

fn ports(action: &Action) -> Vec<u16> {
    let Action::Deregister(_, targets, _) = action else { panic!("{action:?}") };
    targets.iter().filter_map(|target| target.port).collect()
}

pub fn recorded(search: &Search, scene: &Scene) -> Option<Drain> {
    search.record(&scene.subject, scene.now)?.record.departure.drain
}

#[test]
fn only_a_current_drain_of_ours_is_served() {
    let nodeless = |cause| {
        let record = warned().plan().record;
        scene("").place(Place::Absent).told(cause).with(|it| it.subject.carried = Some(record))
    };
    let unlabelled = warned().node(|it| it.labels.clear()).with(|it| it.subject.unwritable = Some(Unwritable::Slow));
    for (rule, scene, is_watched, expected) in [
        ("it is draining", warned(), false, true),
        ("it is not", scene(""), true, false),
        ("it is out of its groups", warned().targets([]), false, false),
        ("but a plan waits for its connections", warned().targets([]), true, true),
        ("it is coming back", warned().drain(|it| it.returning = Some(time(0))), true, false),
        ("it lacks the cluster's tag", warned().untagged(), false, false),
        ("it has been started since", warned().at(60).launched(30), false, false),
        ("it is being started", warned().state(InstanceState::Pending), false, false),
        ("EC2 has not been read", warned().ec2_unread(), false, false),
        ("its Node is spared", warned().annotation(names::IGNORE, "true"), false, false),
        ("its label is still being written", unlabelled, false, false),
        ("a lasting notice keeps its record", nodeless(spot_warning(120)), false, true),
        ("only a short-lived one does", nodeless(Cause::Check), false, false),
    ] {
        let search = search(&scene, is_watched);
        assert_eq!((search.serves(&scene.subject), search.instances()), (expected, usize::from(expected)), "{rule}");
    }
    let returns = |scene: Scene| may_return(&scene.plan().record);
    assert_eq!([scene("").told(Cause::Drain), warned(), scene("")].map(returns), [true, false, false]);
}

#[test]
fn what_a_group_holds_is_recorded_and_deregistered_if_it_may_go() {
    let (ours, theirs) = (|health| target(ID, 80, health), |health| target("i-0000000b", 80, health));
    let (healthy, leaving) = (|| ours(Health::Healthy), || ours(Health::Draining));
    let by_hand = || scene("").told(Cause::Drain).then();
    let allowed = |entry| by_hand().targets([entry]).then();
    let last = |state| Entry { last: true, ..entry(WEB, state) };
    let foreign = |state| Entry { foreign: true, ..entry(WEB, state) };
    let other_port = Entry { port: Some(443), ..entry(WEB, Registered) };
    // The last columns have the ports that are deregistered, and the first entry afterwards.
    for (rule, scene, seen, going, expected) in [
        ("it never comes back", warned(), vec![healthy(), theirs(Health::Healthy)], vec![80], entry(WEB, Registered)),
        (
            "it has two ports",
            warned(),
            vec![healthy(), target(ID, 443, Health::Healthy)],
            vec![80, 443],
            last(Registered),
        ),
        ("no other target is healthy", by_hand(), vec![healthy(), theirs(Health::Draining)], vec![], last(Registered)),
        (
            "it may come back, and is on record",
            allowed(entry(WEB, Registered)),
            vec![healthy()],
            vec![80],
            last(Registered),
        ),
        (
            "only another port is",
            allowed(other_port.clone()),
            vec![healthy()],
            vec![],
            Entry { state: Gone, ..other_port },
        ),
        (
            "it is on record as having left",
            allowed(entry(WEB, DrainingUntil(time(9)))),
            vec![healthy()],
            vec![],
            last(Registered),
        ),
        (
            "it is a last target that was found after the label was set",
            allowed(entry(WEB, Registered)).drain(|it| it.keeps_last = true),
            vec![healthy()],
            vec![],
            last(Registered),
        ),
        ("only another group is", allowed(entry(API, Registered)), vec![healthy()], vec![], entry(API, Registered)),
        ("it is on record as someone else's", allowed(foreign(Gone)), vec![healthy()], vec![], last(Registered)),
        (
            "someone else has deregistered it",
            warned(),
            vec![leaving(), theirs(Health::Healthy)],
            vec![],
            foreign(DrainingUntil(time(0))),
        ),
        (
            "and has left the group with no healthy target",
            warned(),
            vec![leaving(), theirs(Health::Other)],
            vec![],
            Entry { last: true, ..foreign(DrainingUntil(time(0))) },
        ),
        (
            "a controller did so after we saw it",
            allowed(entry(WEB, Registered)),
            vec![leaving()],
            vec![],
            entry(WEB, DrainingUntil(time(0))),
        ),
        ("it was the last", allowed(last(Registered)), vec![leaving()], vec![], last(DrainingUntil(time(0)))),
        ("the last target is gone already", allowed(last(Registered)), vec![], vec![], last(Gone)),
        ("and another is healthy", allowed(last(Registered)), vec![theirs(Health::Healthy)], vec![], entry(WEB, Gone)),
        ("we took it out", allowed(last(DrainingUntil(time(0)))), vec![], vec![], last(Gone)),
    ] {
        let mut search = search(&scene, true);
        let action = visit(&mut search, &seen);
        assert_eq!(action.as_ref().map(ports).unwrap_or_default(), going, "{rule}");
        assert_eq!(recorded(&search, &scene).unwrap().targets.entries[0], expected, "{rule}");
    }
}

#[test]
fn a_deregistration_is_followed_until_its_delay_is_known() {
    let scene = warned();
    let seen = [80, 81, 82].map(|port| target(ID, port, Health::Healthy));
    let mut search = search(&scene, true);
    assert!(recorded(&search, &scene).is_none());
    let all = visit(&mut search, &seen).unwrap();

    // ELB rejects the whole call for one invalid target, so the call is halved until that one is alone.
    let rejected = Tried::Failed(Fault::Rejected);
    assert!(search.note(all.clone(), &Tried::Failed(Fault::Throttled), time(1)).is_none());
    let halves = search.note(all, &rejected, time(1)).unwrap();
    assert_eq!(halves.iter().map(ports).collect::<Vec<_>>(), [vec![81, 82], vec![80]]);
    assert!(search.note(halves[1].clone(), &rejected, time(1)).is_none());
    assert!(search.note(halves[0].clone(), &Tried::Done, time(1)).unwrap().is_empty());
    assert_eq!(search.report(&scene.subject).unwrap().message, "deregistered from web:81, web:82");

    let states = |search: &Search| -> Vec<_> {
        recorded(search, &scene).unwrap().targets.entries.iter().map(|entry| entry.state).collect()
    };
    assert_eq!(states(&search), [Registered, Deregistered(time(1)), Deregistered(time(1))]);
    assert_eq!(search.untimed_groups(), [WEB.to_owned()].into());
    search.learn_delay(WEB, seconds(30));
    assert_eq!(states(&search), [Registered, DrainingUntil(time(31)), DrainingUntil(time(31))]);
}

#[test]
fn a_target_that_went_while_its_drain_was_called_off_is_still_owed() {
    let mut search = search(&warned(), false);
    let action = visit(&mut search, &[target(ID, 80, Health::Healthy)]).unwrap();
    let (called_off, begun_anew) = (scene("").at(5), scene("").at(5).told(Cause::Drain).then());
    let returning = warned().drain(|it| (it.returning, it.may_deregister) = (Some(time(5)), false));
    for scene in [&called_off, &begun_anew, &returning] {
        assert!(recorded(&search, scene).is_none());
    }
    // A call that had no answer may have taken effect.
    search.note(action, &Tried::Failed(Fault::Timeout), time(1));
    for (scene, is_returning) in [(&called_off, true), (&begun_anew, false), (&returning, true)] {
        let drain = recorded(&search, scene).unwrap();
        let found = (drain.targets.entries.len(), drain.returning.is_some(), drain.may_deregister);
        assert_eq!(found, (1, is_returning, is_returning));
    }
}

#[test]
fn the_step_leaves_behind_which_departing_targets_are_still_registered() {
    let seen =
        [target(ID, 80, Health::Other), target(ID, 81, Health::Draining), target("i-0000000b", 80, Health::Other)];
    for (scene, expected) in [(warned(), vec![]), (scene("").told(Cause::Drain).then(), vec![seen[0].target.clone()])] {
        let mut search = search(&scene, true);
        visit(&mut search, &seen);
        assert_eq!(search.left, [(WEB.to_owned(), expected)].into());
    }
}

#[test]
fn a_dry_run_takes_a_deregistered_target_for_gone() {
    let scene = scene("dry_run: true").told(Cause::Drain).then().targets([]).then();
    let mut search = search(&scene, true);
    let action = visit(&mut search, &[target(ID, 80, Health::Healthy)]).unwrap();
    search.note(action, &Tried::Rehearsed, time(0));
    assert_eq!(recorded(&search, &scene).unwrap().targets.entries[0].state, Gone);
    assert_eq!(search.report(&scene.subject).unwrap().item.unwrap(), "deregister from web:80");
}
