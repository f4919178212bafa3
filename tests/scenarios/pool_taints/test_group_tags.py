"""Taints that an Auto Scaling group declares for cluster-autoscaler."""

import pytest

from bed import GATE, events, wait

TAG = "k8s.io/cluster-autoscaler/node-template/taint/"
GPU = "dedicated=gpu:NoSchedule"


@pytest.fixture
def group(bed):
    bed.configure(pool_taints={"from_group_tags": True})
    return bed.group(tags={f"{TAG}dedicated": "gpu:NoSchedule"})


def test_nodes_follow_the_tags_of_the_group_and_not_the_copies_on_the_instance(bed, group):
    group.tags[f"{TAG}example.com/bare"] = ":PreferNoSchedule"
    node = bed.node(group=group, tags={f"{TAG}stale": "x:NoSchedule"})
    ungrouped = bed.node()
    bed.sweep()
    assert (node.taints, ungrouped.taints) == ({GPU, "example.com/bare:PreferNoSchedule"}, set())

    group.tags[f"{TAG}dedicated"] = "tpu:NoSchedule"
    del group.tags[f"{TAG}example.com/bare"]
    bed.sweep()

    assert node.taints == {"dedicated=tpu:NoSchedule"}


def test_the_tags_mean_nothing_unless_asked_for(bed, group):
    bed.configure(pool_taints={"from_group_tags": False})
    node = bed.node(group=group)

    bed.sweep()

    assert not node.taints


def test_each_bad_tag_is_named_and_does_not_stop_the_rest(bed, group):
    bad = {
        f"{TAG}no-effect": "gpu",
        f"{TAG}odd-effect": "gpu:Never",
        f"{TAG}odd-value": "a b:NoSchedule",
        f"{TAG}odd key": "x:NoSchedule",
        f"{TAG}evicting": "x:NoExecute",
        f"{TAG}node.kubernetes.io/out-of-service": "nodeshutdown:NoSchedule",
    }
    group.tags |= bad
    node = bed.node(group=group)

    bed.sweep()

    assert node.taints == {GPU}
    messages = [report.message for report in bed.reports(node, "bad-tag", "warning")]
    assert [tag for tag in bad if not any(tag in message for message in messages)] == []


def test_a_typo_in_a_tag_does_not_take_its_taint_away(bed, group):
    node = bed.node(group=group)
    bed.sweep()

    group.tags[f"{TAG}dedicated"] = "gpu:NoShedule"
    bed.sweep()

    assert node.taints == {GPU}
    assert bed.reports(node, "bad-tag")


@pytest.mark.parametrize("call", ["autoscaling:DescribeAutoScalingGroups", "ec2:DescribeInstances"])
def test_nothing_is_removed_while_the_tags_cannot_be_read(bed, group, declare, member, call):
    declare("old:NoSchedule")
    node = member(group=group)
    bed.sweep()
    declare("new:NoSchedule")

    with bed.aws.faults.deny(call):
        bed.sweep()
        assert node.taints == {GPU, "old:NoSchedule", "new:NoSchedule"}

    bed.sweep()
    assert node.taints == {GPU, "new:NoSchedule"}


def test_a_gate_stays_shut_while_the_tags_cannot_be_read(bed, group):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["node-ready"]}]})
    node = bed.node(group=group, taints=[GATE], new=True)

    with bed.aws.faults.deny("autoscaling:DescribeAutoScalingGroups"):
        bed.send(events.launch(node))
        assert node.taints == {f"{GATE}:NoSchedule"}

    wait(lambda: not node.tainted(GATE))
    assert node.taints == {GPU}


def test_a_tag_that_names_a_gate_does_not_shut_it_again(bed, group):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["node-ready"]}]})
    group.tags[f"{TAG}{GATE}"] = "true:NoSchedule"
    gated, ungated = bed.node(group=group, taints=[GATE], new=True), bed.node(group=group)

    bed.sweep()
    bed.sweep()

    assert gated.taints == ungated.taints == {GPU}
    assert len(bed.reports(kind="gate-opened")) == 1
    assert not bed.reports(level="warning")


def test_a_tag_and_a_pool_that_disagree_are_reported(bed, group, declare, member):
    declare("dedicated=tpu:NoSchedule")
    node = member(group=group)

    bed.sweep()

    assert not node.taints
    assert bed.reports(node, "taint-conflict", "warning")
