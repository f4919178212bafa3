//! Pool taints: what is declared, what another writer holds, and when a NoExecute taint may go on.

use super::objects::*;
use super::scene::{Scene, scene};
use super::table::check;
use crate::model::names;
use crate::plan::{Admission, Role};
use crate::stored::notice::Cause;

const GPU: &str = "{key: dedicated, value: gpu, effect: NoSchedule}";
const EVICTING: &str = "{key: dedicated, value: gpu, effect: NoExecute}";

/// The Node is in a pool with these taints, and the settings have a gate.
fn member(taints: &str) -> Scene {
    let pools = format!("allow_no_execute: true, pools: [{{node_labels: {{pool: gpu}}, taints: [{taints}]}}]");
    scene(&format!("pool_taints: {{{pools}}}, arrival: {{gates: [{{taint: gate, until: [node-ready]}}]}}"))
        .role(Role::Sweep)
        .label("pool", "gpu")
}

fn redeclared(scene: Scene, taints: &str) -> Scene {
    scene.then().with(|it| it.settings = member(taints).settings)
}

fn unadmitted(scene: Scene) -> Scene {
    scene.with(|it| it.admission = Admission::Later)
}

#[test]
fn the_declaration_is_the_truth_where_no_other_writer_is() {
    let other_value = "{key: dedicated, value: tpu, effect: NoSchedule}";
    let shared = || member(GPU).taint("dedicated=gpu:NoSchedule");
    let of_cluster_api =
        |scene: Scene| scene.annotation(names::CLUSTER_API_TAINTS, "a:NoSchedule, dedicated:NoSchedule");
    let two_pools = format!(
        "pool_taints: {{pools: [{{node_labels: {{pool: gpu}}, taints: [{GPU}]}}, {{node_labels: {{b: c}}, taints: [{other_value}]}}]}}"
    );
    let in_two = || scene(&two_pools).label("pool", "gpu");
    check(&[
        (
            "a member gets the taint",
            member(GPU),
            "add taint dedicated=gpu:NoSchedule; pool-taints: set pool taints dedicated=gpu",
        ),
        ("once", member(GPU).then(), "no patch; no pool-taints; no taint-shared"),
        ("it is put back", member(GPU).then().untainted(), "add taint dedicated"),
        ("another node does not get it", member(GPU).label("pool", "web"), "no add taint"),
        (
            "a node that leaves the pool loses it",
            member(GPU).then().label("pool", "web"),
            "remove taint dedicated; pool-taints: removed",
        ),
        ("unless it was gone already", member(GPU).then().untainted().label("pool", "web"), "no pool-taints"),
        ("its value changes", redeclared(member(GPU), other_value), "add taint dedicated=tpu; no pool-taints: removed"),
        ("another writer has set the same", shared(), "taint-shared; no add taint"),
        ("and keeps it", shared().then().label("pool", "web"), "no remove taint"),
        (
            "another writer has set another value",
            member(GPU).taint("dedicated=db:NoSchedule"),
            "taint-conflict: the Node has taint dedicated=db; no add taint",
        ),
        ("Cluster API manages it", of_cluster_api(member(GPU)), "taint-conflict: Cluster API; no add taint"),
        ("it has taken ours over", of_cluster_api(member(GPU).then()).label("pool", "web"), "no remove taint"),
        (
            "it manages only others",
            member(GPU).annotation(names::CLUSTER_API_TAINTS, "a:NoSchedule"),
            "add taint; no taint-conflict",
        ),
        ("two pools disagree", in_two().label("b", "c"), "taint-conflict: its pools disagree; no add taint"),
        ("which leaves what we had set", in_two().then().label("b", "c"), "no remove taint"),
    ]);
}

#[test]
fn a_groups_tags_declare_taints_and_a_fault_in_them_removes_none() {
    let tag = |scene: Scene, key: &str, text: &str| {
        scene.with(|it| {
            it.group_tags = pairs(&[(&format!("k8s.io/cluster-autoscaler/node-template/taint/{key}"), text)]);
        })
    };
    let grouped = || {
        scene("pool_taints: {from_group_tags: true}, arrival: {gates: [{taint: gate, until: [node-ready]}]}")
            .in_group(None)
    };
    let tagged = || tag(grouped(), "dedicated", "gpu:NoSchedule");
    let unread = |scene: Scene| scene.facts(|it| it.groups.clear());
    check(&[
        ("the tag is read", tagged().taint("gate:NoSchedule"), "add taint dedicated=gpu:NoSchedule; gate-opened"),
        (
            "only if the settings say so",
            tagged().with(|it| it.settings.pool_taints.from_group_tags = false),
            "no add taint",
        ),
        ("a gate's tag declares nothing", tag(grouped(), "gate", ":NoSchedule"), "no add taint; no bad-tag"),
        ("the tag is taken off", tagged().then().with(|it| it.group_tags.clear()), "remove taint dedicated"),
        ("it has a typo", tag(tagged().then(), "dedicated", "gpu"), "bad-tag; no remove taint"),
        ("NoExecute is not allowed", tag(grouped(), "dedicated", "gpu:NoExecute"), "bad-tag; no add taint"),
        ("the tags cannot be read", unread(tagged().then()), "no remove taint; read Group"),
        (
            "then no gate opens",
            unread(tagged().taint("gate:NoSchedule")),
            "no gate-opened; waiting: waiting for its pool taints",
        ),
        (
            "an instance in no group has none to read",
            unread(grouped().instance(|it| *it = instance()).taint("gate:NoSchedule")),
            "gate-opened",
        ),
    ]);
}

#[test]
fn a_no_execute_taint_needs_an_admission_wherever_it_would_evict() {
    let waiting = || unadmitted(member(EVICTING)).pods([pod("web")]);
    let gated = || waiting().taint("gate:NoSchedule");
    let (given, withheld) =
        ("add taint dedicated=gpu:NoExecute", "no add taint; waiting: waiting for the sweep to admit taint");
    check(&[
        ("the sweep admits it", member(EVICTING).pods([pod("web")]), given),
        ("it does not", waiting(), withheld),
        ("a running node needs that even if it is empty", waiting().pods([]), withheld),
        ("NoSchedule needs none", unadmitted(member(GPU)), "add taint"),
        ("one that is on stays on", unadmitted(member(EVICTING).then()), "no remove taint; no waiting"),
        ("to put it back is to evict again", unadmitted(member(EVICTING).then().untainted()), withheld),
        (
            "an old value stays until the new is admitted",
            unadmitted(redeclared(member(EVICTING), "{key: dedicated, value: tpu, effect: NoExecute}")),
            "no remove taint; no add taint",
        ),
        (
            "a new node has no workload",
            gated().pods([pod("cni").of_daemon_set("cni")]),
            "add taint dedicated; gate-opened",
        ),
        ("or one that tolerates it", gated().pods([pod("web").tolerating_all()]), given),
        ("its gate waits for the taint", gated(), "no add taint; no gate-opened"),
        (
            "a gate that has shut again makes no node new",
            gated().pods([]).record(|it| _ = it.arrival.gates.insert("gate".to_owned(), true)),
            "no add taint; gate-opened",
        ),
        ("a node that leaves the pool loses it", member(EVICTING).then().label("pool", "web"), "remove taint"),
    ]);
}

#[test]
fn an_on_arrival_taint_is_given_once_to_a_new_node() {
    let pool = || member("{key: setup, effect: NoSchedule, propagation: on-arrival}");
    let unseen = |scene: Scene, created| {
        scene.node(|it| (it.created, _) = (time(created), it.labels.remove(names::INSTANCE_ID)))
    };
    let new = || unseen(pool(), 0).launched(0);
    let gated = || pool().taint("gate:NoSchedule").not_ready_since(0);
    let removed = |scene: Scene| scene.node(|it| it.taints.retain(|taint| taint.key != "setup"));
    let evicting =
        || unseen(member("{key: setup, effect: NoExecute, propagation: on-arrival}"), 0).launched(0).pods([pod("web")]);
    let unlabelled = || new().label("pool", "unknown");
    let (given, not_given) = ("add taint setup; pool-taints: set", "no add taint");
    check(&[
        ("the node has just launched", new().at(899), given),
        ("its Node is old", unseen(pool(), -900).launched(0), not_given),
        ("its instance is old", new().launched(-900), not_given),
        ("but has come out of a warm pool", new().launched(-900).told(Cause::Launch), given),
        ("we have seen it before", new().label(names::INSTANCE_ID, ID), not_given),
        ("it is behind its first gate", gated(), given),
        ("its owner has removed the taint", removed(gated().then()), not_given),
        ("it has the taint already", new().taint("setup:NoSchedule"), "no pool-taints; no taint-shared"),
        ("another writer has another value", new().taint("setup=theirs:NoSchedule"), "taint-conflict; no add taint"),
        ("only an `always` taint is shared", member(GPU).taint("dedicated=gpu:NoSchedule"), "taint-shared"),
        ("it joins the pool later", unlabelled().then().label("pool", "gpu"), not_given),
        (
            "Karpenter gives it its labels later",
            unlabelled().taint("karpenter.sh/unregistered:NoExecute").then().label("pool", "gpu"),
            given,
        ),
        ("a NoExecute taint waits for its admission", unadmitted(evicting()), not_given),
        (
            "and is still owed after that",
            unadmitted(evicting()).then().with(|it| it.admission = Admission::Granted),
            given,
        ),
        (
            "the gate waits for it",
            unadmitted(evicting()).taint("gate:NoSchedule"),
            "waiting: waiting for its pool taints",
        ),
    ]);
    assert_eq!(evicting().plan().record.pool, None);
}
