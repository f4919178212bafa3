//! The load-balancer step: which groups it reads, in which order, and when its search is over.

use super::objects::*;
use super::scene::Scene;
use super::search::{recorded, search, target, warned};
use crate::model::time::seconds;
use crate::model::{GroupKind, Health, InstanceId, TargetGroup, classic_id, group_name};
use crate::plan::Want;
use crate::stored::TargetState::{Deregistered, DrainingUntil, Gone, Registered};
use crate::stored::{KnownGroups, Targets};
use crate::workflow::departure::search::{Groups, Search, Visit};

const IDLE: &str = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/idle/3";
pub const CLUSTERS: (&str, &str) = ("elbv2.k8s.aws/cluster", "prod");

pub fn group(id: &str) -> TargetGroup {
    TargetGroup { id: id.to_owned(), vpc: Some(VPC.to_owned()), kind: GroupKind::Instances }
}

/// Makes a list of the three groups that have names here, and so many more.
fn account(more: usize) -> Vec<TargetGroup> {
    let crowd = (0..more).map(|number| group(&format!("targetgroup/other/{number}")));
    [API, IDLE, WEB].map(group).into_iter().chain(crowd).collect()
}

pub fn listed<'a>(scene: &'a Scene, search: &mut Search, known: KnownGroups, account: &[TargetGroup]) -> Groups<'a> {
    let mut groups = Groups::new(&scene.settings, known, scene.now);
    search.take_list(&mut groups, account, true);
    groups
}

/// Reads every group's tags. Only [`WEB`] has any.
pub fn classify(search: &Search, groups: &mut Groups, tag: (&str, &str)) {
    for group in search.groups_to_classify(groups, usize::MAX) {
        groups.learn_tags(&group, Some(&if group == WEB { pairs(&[tag]) } else { pairs(&[]) }));
    }
}

pub fn names(visits: &[Visit]) -> Vec<&str> {
    visits.iter().map(|visit| group_name(&visit.group)).collect()
}

#[test]
fn groups_that_hold_a_target_are_read_first_and_each_is_searched_once() {
    let searched = |group| warned().drain(|it| it.targets.searched = [Targets::digest(group)].into());
    let known = |state| warned().targets([entry(WEB, state)]);
    let unreleased = || known(Registered).drain(|it| it.may_deregister = false);
    // The third column has the group in which an instance of the cluster was seen before.
    for (rule, scene, seen_in, is_watched, expected) in [
        ("nothing is known", warned(), "", false, vec!["api", "idle", "web"]),
        ("it was seen in one", warned(), WEB, false, vec!["web", "api", "idle"]),
        ("one has been searched", searched(IDLE), "", false, vec!["api", "web"]),
        (
            "a target is on record",
            searched(WEB).drain(|it| it.targets.entries = vec![entry(WEB, Registered)]),
            IDLE,
            false,
            vec!["web", "idle", "api"],
        ),
        ("all have been searched", known(Registered), "", false, vec!["web"]),
        ("the target may not leave yet", unreleased(), "", false, vec![]),
        ("and a plan waits for that", unreleased(), "", true, vec!["web"]),
        ("the groups are another VPC's", warned().instance(|it| it.vpc = Some("vpc-2".into())), "", false, vec![]),
        ("its VPC is unknown", searched(IDLE).instance(|it| it.vpc = None), "", false, vec!["api", "web"]),
    ] {
        let mut search = search(&scene, is_watched);
        let mut groups = listed(&scene, &mut search, KnownGroups::default(), &account(0));
        groups.learn_of_use(seen_in);
        assert_eq!(names(&search.urgent_visits(&groups)), expected, "{rule}");
        assert_eq!(search.urgent_visits(&groups), [], "{rule}");
    }
}

#[test]
fn tags_that_all_wait_for_are_read_before_a_group_that_only_a_latecomer_does() {
    let early = warned().drain(|it| it.targets.searched = [API, WEB].map(Targets::digest).into());
    let latecomer = warned().with(|it| it.subject.instance = "i-0000000b".parse().unwrap());
    let mut search = search(&early, false);
    let latecomer = latecomer.facts(|facts| {
        let fact = facts.instances.remove(&id()).unwrap();
        facts.instances.insert("i-0000000b".parse().unwrap(), fact);
    });
    latecomer.in_round(|round| search.add(round, &latecomer.subject, Want::Nothing));
    let mut groups = listed(&early, &mut search, KnownGroups::default(), &account(28));
    for group in [API, WEB] {
        groups.learn_tags(group, Some(&pairs(&[CLUSTERS])));
    }
    groups.learn_of_use(WEB);

    assert_eq!(names(&search.urgent_visits(&groups)), ["web"]);
    classify(&search, &mut groups, CLUSTERS);
    assert_eq!(names(&search.urgent_visits(&groups)), ["api"]);
}

#[test]
fn a_group_that_the_pass_has_read_is_not_read_again_to_deregister() {
    for (scene, must_read) in [(warned().targets([entry(WEB, Registered)]), false), (warned(), true)] {
        let mut search = search(&scene, true);
        search.left.insert(WEB.to_owned(), Vec::new());
        let groups = listed(&scene, &mut search, KnownGroups::default(), &[group(WEB)]);
        assert_eq!(search.urgent_visits(&groups), [Visit { group: WEB.to_owned(), must_read }]);
    }
}

#[test]
fn in_a_crowd_the_clusters_groups_come_first_and_the_others_ten_seconds_after_the_mark() {
    let scene = warned();
    let mut search = search(&scene, false);
    let few = listed(&scene, &mut search, KnownGroups::default(), &account(27));
    assert!(search.groups_to_classify(&few, 99).is_empty() && !few.wants_hints());

    let mut groups = listed(&scene, &mut search, KnownGroups::default(), &account(28));
    assert!(search.urgent_visits(&groups).is_empty() && groups.wants_hints());
    classify(&search, &mut groups, CLUSTERS);
    search.finish(&groups);
    assert!(recorded(&search, &scene).is_none());
    assert_eq!(names(&search.urgent_visits(&groups)), ["web"]);

    let progress = |search: &mut Search| {
        search.finish(&groups);
        recorded(search, &scene).map(|it| (it.targets.is_partly_searched, it.targets.is_searched)).unwrap()
    };
    search.observe(WEB, &[], time(0));
    assert_eq!(progress(&mut search), (true, false));
    let due = [9, 10].map(|second| search.unlikely_visits(&groups, &scene.settings, time(second)));
    assert_eq!([due[0].len(), due[1].len()], [0, 30]);
    for visit in &due[1] {
        assert_eq!(progress(&mut search), (true, false));
        search.observe(&visit.group, &[], time(10));
    }
    assert_eq!(progress(&mut search), (false, true));
}

#[test]
fn what_an_earlier_step_learnt_holds_for_five_minutes_and_is_a_hint_from_then_on() {
    let earlier = warned();
    let mut groups = listed(&earlier, &mut search(&earlier, false), KnownGroups::default(), &account(28));
    classify(&search(&earlier, false), &mut groups, CLUSTERS);
    let known = groups.into_known();
    let filtered = warned().with(|it| it.settings.load_balancers.tags = pairs(&[CLUSTERS]));
    // The last columns have the groups that are read at once, and how many groups' tags are read.
    for (rule, scene, expected, unknown) in [
        ("it is recent", warned().at(299), vec!["web"], 0),
        ("it is not", warned().at(300), vec!["web"], 30),
        ("the settings have changed", filtered, vec![], 31),
    ] {
        let mut search = search(&warned(), false);
        let groups = listed(&scene, &mut search, known.clone(), &account(28));
        assert_eq!(names(&search.urgent_visits(&groups)), expected, "{rule}");
        assert_eq!(search.groups_to_classify(&groups, 99).len(), unknown, "{rule}");
    }
    let after_deletions = listed(&earlier, &mut search(&earlier, false), known, &[group(API)]).into_known();
    assert_eq!((after_deletions.read.len(), after_deletions.ours.len()), (1, 0));
}

#[test]
fn a_group_without_the_configured_tags_is_never_read() {
    let scene = warned().with(|it| it.settings.load_balancers.tags = pairs(&[("team", "web")]));
    let mut search = search(&scene, false);
    let mut groups = listed(&scene, &mut search, KnownGroups::default(), &[API, IDLE, "x/k8s-a/1", WEB].map(group));
    groups.learn_of_use(IDLE);
    assert_eq!(search.groups_to_classify(&groups, 3), [IDLE, "x/k8s-a/1", API]);
    groups.go_without_tags(API);
    classify(&search, &mut groups, ("team", "web"));
    assert_eq!(names(&search.urgent_visits(&groups)), ["web"]);

    search.observe(WEB, &[], time(0));
    search.finish(&groups);
    assert!(!recorded(&search, &scene).unwrap().targets.has_searched_likely_groups());
    groups.learn_tags(API, None);
    search.finish(&groups);
    assert!(recorded(&search, &scene).unwrap().targets.is_searched);
}

#[test]
fn a_classic_load_balancer_is_read_if_it_lists_the_instance_or_is_the_clusters() {
    let classic = |name, members: &[InstanceId]| TargetGroup {
        kind: GroupKind::Classic(members.iter().cloned().collect()),
        ..group(&classic_id(name))
    };
    let account =
        [classic("holding", &[id()]), classic("ours", &[]), classic("theirs", &["i-0000000b".parse().unwrap()])];
    let scene = warned();
    let mut search = search(&scene, false);
    let mut groups = listed(&scene, &mut search, KnownGroups::default(), &account);
    assert_eq!(names(&search.urgent_visits(&groups)), ["holding"]);
    groups.learn_tags(&account[1].id, Some(&pairs(&[CLUSTERS])));
    classify(&search, &mut groups, CLUSTERS);
    assert_eq!(names(&search.urgent_visits(&groups)), ["ours"]);

    search.observe(&account[0].id, &[target(ID, 80, Health::Draining)], time(0));
    assert_eq!(search.expected_in(&account[1].id), [id()].into());
    search.observe(&account[1].id, &[], time(0));
    assert_eq!([0, 1].map(|index| search.expected_in(&account[index].id).len()), [1, 0]);
    search.finish(&groups);
    assert!(recorded(&search, &scene).unwrap().targets.is_searched);
}

#[test]
fn the_list_of_groups_is_read_to_search_and_to_check_a_record_that_is_too_long() {
    let with = |count| warned().targets([]).drain(|it| it.targets.entries = vec![entry(WEB, Registered); count]);
    assert_eq!([warned(), with(20), with(21)].map(|it| search(&it, false).needs_list_of_groups()), [true, false, true]);
    let begun = || warned().drain(|it| it.targets.is_partly_searched = true);
    let reuses = |(scene, second)| search(&scene, false).can_use_list_from(time(second));
    assert_eq!([(warned(), 5), (begun(), -1), (begun(), 0)].map(reuses), [false, false, true]);

    let scene = warned().targets([entry(WEB, Registered), entry(API, Registered)]);
    let mut search = search(&scene, false);
    listed(&scene, &mut search, KnownGroups::default(), &[group(WEB)]);
    assert_eq!(recorded(&search, &scene).unwrap().targets.entries, [entry(WEB, Registered), entry(API, Gone)]);
}

#[test]
fn no_target_is_watched_while_another_is_known_to_be_draining() {
    let with = |state| warned().targets([entry(API, state), entry(WEB, Deregistered(time(-5)))]);
    let watched = |search: &Search| names(&search.groups_to_watch(time(0))).join(" ");
    for (rule, scene, is_watched, expected) in [
        ("both may have drained", with(DrainingUntil(time(0))), true, "api web"),
        ("nobody waits for them", with(DrainingUntil(time(0))), false, ""),
        ("one's delay is not over", with(DrainingUntil(time(1))), true, ""),
        ("one has drained", with(Gone), true, "web"),
        ("one is still registered", with(Registered), true, "web"),
    ] {
        assert_eq!(watched(&search(&scene, is_watched)), expected, "{rule}");
    }
    let after = |event: fn(&mut Search)| {
        let mut search = search(&with(DrainingUntil(time(0))), true);
        event(&mut search);
        watched(&search)
    };
    assert_eq!(after(|it| _ = it.observe(API, &[], time(0))), "web");
    assert_eq!(after(|it| _ = it.observe(API, &[target(ID, 80, Health::Draining)], time(0))), "");
    assert_eq!(after(|it| it.learn_delay(WEB, seconds(6))), "");
    assert_eq!(after(|it| it.give_up_watching(API)), "");
}
