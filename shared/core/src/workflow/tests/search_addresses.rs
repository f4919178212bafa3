//! The load-balancer step: the IP targets of pods that stay.

use std::net::IpAddr;

use super::objects::*;
use super::scene::Scene;
use super::search::{recorded, search, target, warned};
use super::search_order::{CLUSTERS, classify, group, listed, names};
use crate::model::{GroupKind, Health, Pod, TargetGroup};
use crate::plan::{Action, Facts, Place, Tried};
use crate::stored::TargetState::{Deregistered, Gone, Registered};
use crate::stored::{Entry, KnownGroups};
use crate::workflow::departure::search::Search;

fn of_addresses(id: &str) -> TargetGroup {
    TargetGroup { kind: GroupKind::Addresses, ..group(id) }
}

fn ip() -> IpAddr {
    POD_ADDRESS.parse().unwrap()
}

fn with_pods(scene: &Scene) -> Search {
    let mut search = search(scene, false);
    scene.in_round(|round| search.learn_addresses(round.facts));
    search
}

#[test]
fn only_the_address_of_a_pod_that_stays_is_looked_for() {
    let workload = || Pod { address: Some(ip()), ..pod("web") };
    for (rule, pod, expected) in [
        ("it is a DaemonSet's", ingress(), vec![pod_entry(Registered)]),
        ("it asks to stay", workload().with(|it| it.asks_to_stay = true), vec![pod_entry(Registered)]),
        ("it is evicted", workload(), vec![]),
        ("it has finished", ingress().finished(), vec![]),
        ("it is ending", ingress().ending(30), vec![]),
        ("it has another address", ingress().with(|it| it.address = "10.0.0.70".parse().ok()), vec![]),
    ] {
        let scene = warned().pods([pod]);
        let mut search = with_pods(&scene);
        search.observe(WEB, &[POD_ADDRESS, "10.0.0.8"].map(|id| target(id, 80, Health::Healthy)), time(0));
        assert_eq!(recorded(&search, &scene).unwrap().targets.entries, expected, "{rule}");
    }
}

#[test]
fn only_the_clusters_groups_are_searched_and_only_for_a_node_that_has_such_a_pod() {
    let account = [API, WEB].map(of_addresses);
    for (pods, unknown, expected) in [(vec![ingress()], 2, vec!["web"]), (vec![pod("web")], 0, vec![])] {
        let scene = warned().with(|it| it.pods = pods);
        let mut search = with_pods(&scene);
        let mut groups = listed(&scene, &mut search, KnownGroups::default(), &account);
        assert_eq!(search.groups_to_classify(&groups, 99).len(), unknown);
        classify(&search, &mut groups, CLUSTERS);
        assert_eq!(names(&search.urgent_visits(&groups)), expected);
    }
}

#[test]
fn of_many_groups_only_those_are_read_at_once_that_have_held_such_a_pod() {
    for (count, expected) in [(20, 20), (21, 1)] {
        let account: Vec<_> = (0..count).map(|number| of_addresses(&format!("targetgroup/pods/{number}"))).collect();
        let scene = warned().pods([ingress()]);
        let mut search = with_pods(&scene);
        let mut groups = listed(&scene, &mut search, KnownGroups::default(), &account);
        for it in &account {
            groups.learn_tags(&it.id, Some(&pairs(&[CLUSTERS])));
        }
        groups.learn_of_use(&account[7].id);
        assert_eq!(search.urgent_visits(&groups).len(), expected);
    }
}

#[test]
fn a_group_is_not_taken_for_searched_while_the_pods_are_unknown() {
    let carried = warned().plan().record;
    let without_node = |place| warned().place(place).with(|it| it.subject.carried = Some(carried.clone()));
    // The last columns say whether the likely groups count as searched, and whether all do.
    for (rule, scene, to_list, expected) in [
        ("its pods have not been listed", warned(), vec!["node"], (false, false)),
        ("its Node could not be found", without_node(Place::Unknown), vec![], (true, false)),
        ("it has no Node", without_node(Place::Absent), vec![], (true, true)),
    ] {
        let mut search = search(&scene, false);
        let mut groups = listed(&scene, &mut search, KnownGroups::default(), &[of_addresses(WEB)]);
        assert!(search.nodes_to_list(&groups, &Facts::default()).is_empty(), "{rule}");
        classify(&search, &mut groups, CLUSTERS);
        assert_eq!(search.nodes_to_list(&groups, &Facts::default()), to_list, "{rule}");
        assert_eq!(search.urgent_visits(&groups), [], "{rule}");
        search.observe(WEB, &[target(POD_ADDRESS, 80, Health::Healthy)], time(0));
        search.finish(&groups);
        let targets = recorded(&search, &scene).unwrap_or_default().targets;
        assert_eq!((targets.has_searched_likely_groups(), targets.is_searched), expected, "{rule}");
    }
}

#[test]
fn an_address_is_deregistered_only_once_it_is_known_for_this_nodes_alone() {
    let elsewhere = || Pod { node: "other".to_owned(), ..ingress() };
    let (gone, disowned) = (pod_entry(Deregistered(time(0))), Entry { foreign: true, ..pod_entry(Gone) });
    for (rule, pods, expected) in [
        ("a pod of the Node has it", vec![ingress()], &gone),
        ("several have, on the host's network", vec![ingress(), ingress()], &gone),
        ("a finished pod elsewhere had it before", vec![ingress(), elsewhere().finished()], &gone),
        ("it has passed to another Node's pod", vec![elsewhere()], &disowned),
        ("this Node's pod claims it too", vec![ingress(), elsewhere()], &disowned),
        ("no pod has it", vec![], &disowned),
    ] {
        let scene = warned().targets([pod_entry(Registered)]);
        let mut search = search(&scene, false);
        search.observe(WEB, &[POD_ADDRESS, "10.0.0.8"].map(|id| target(id, 80, Health::Healthy)), time(0));
        assert!(search.deregistration(WEB, time(9)).is_none(), "{rule}");
        assert_eq!(search.addresses_to_confirm(WEB), [ip()].into(), "{rule}");

        search.confirm(WEB, ip(), &pods);
        if let Some(action) = search.deregistration(WEB, time(9)) {
            let said = Action::report(std::slice::from_ref(&action), false).unwrap().message;
            assert_eq!(said, "deregistered from web:80 (10.0.0.7)");
            search.note(action, &Tried::Done, time(0));
        }
        assert_eq!(recorded(&search, &scene).unwrap().targets.entries, std::slice::from_ref(expected), "{rule}");
    }
}
