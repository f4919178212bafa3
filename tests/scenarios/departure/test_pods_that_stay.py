"""Pods that would come straight back, or that ask to be left, do not keep a drain going."""

import pytest

from bed import DISRUPTED, events, holds, wait

EQUAL = [
    {"key": "node.kubernetes.io/unschedulable", "operator": "Equal"},
    {"key": DISRUPTED, "operator": "Equal", "value": "lifecycle-hook"},
]


def evictions(bed, node):
    return len(bed.timeline.moments(node, what="pod-evicted"))


@pytest.mark.parametrize("how", ["nodeName", "tolerations"])
def test_a_pod_that_passes_the_cordon_is_not_chased(bed, scale_in, how):
    node = bed.node()
    spec = {how: node.name if how == "nodeName" else EQUAL}
    (first,) = bed.deployment(node, linger=1, spec=spec).pods

    action = scale_in(node)

    wait(lambda: action.result or evictions(bed, node) > 2)
    assert evictions(bed, node) <= 2
    assert bed.when("pod-gone", first) < bed.when("hook-completed", action)


def test_a_pod_that_asks_to_be_left_is_neither_evicted_nor_waited_for(bed, scale_in):
    node, request = bed.node(), {"node-usher/evict": "false"}
    left = [
        bed.pod(node, annotations=request, volumes=[bed.volume()]),
        bed.pod(node, labels=request),
    ]
    ordinary = bed.pod(node, annotations={"node-usher/evict": "true"})

    action = scale_in(node)

    assert bed.when("pod-gone", ordinary) < bed.when("hook-completed", action)
    assert {call.name for call in bed.kubernetes.calls("create pods/eviction")} == {ordinary.name}
    assert not any(bed.timeline.moments(pod, what="pod-evicted") for pod in left)


def test_do_not_disrupt_with_a_duration_spares_a_pod_for_that_long_after_its_start(bed):
    node = bed.node()
    protected, briefly, mistyped = (
        bed.pod(node, annotations={"karpenter.sh/do-not-disrupt": value})
        for value in ("1h30m", "8s", "soon")
    )
    node.instance.schedule(starts_in=2 * 3600)

    bed.sweep()

    wait(lambda: mistyped.gone and briefly.gone)
    assert bed.when("pod-evicted", briefly) > bed.when("pod-ready", briefly) + 6
    assert protected.running


def test_with_time_to_spare_no_pod_leaves_before_the_cordon_is_written(bed):
    scaled_in, warned = bed.node(), bed.node()
    pods = {node: bed.pod(node) for node in (scaled_in, warned)}
    action = bed.group().hook("terminate").begin(scaled_in)

    with bed.kubernetes.faults.throttle("patch nodes") as fault:
        bed.send(events.lifecycle(action))
        bed.send(events.spot_warning(warned))
        wait(lambda: fault.hits >= 10 or not all(pod.running for pod in pods.values()))

    for node, pod in pods.items():
        assert bed.when("cordoned", node) < bed.when("pod-evicted", pod)
    assert bed.when("pod-gone", pods[scaled_in]) < bed.when("hook-completed", action)


@pytest.mark.parametrize(("trouble", "ago"), [("deny", 0), ("throttle", 90)])
def test_a_node_that_stays_open_loses_each_pod_once_and_keeps_the_successors(bed, trouble, ago):
    node, other = bed.node(), bed.node()
    web = bed.deployment(node, linger=1)
    (first,) = web.pods

    with getattr(bed.kubernetes.faults, trouble)("patch nodes"):
        bed.send(events.spot_warning(node, ago=ago))
        wait(lambda: first.gone)
        holds(lambda: evictions(bed, node) <= 2, 8)

    wait(lambda: web.running_on(other))
