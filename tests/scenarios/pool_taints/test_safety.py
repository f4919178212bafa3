"""Declarations that are refused, and the pace of NoExecute."""

import pytest

from bed import GATE, events, wait

EVICTING = "dedicated=gpu:NoExecute"


@pytest.fixture
def gated(bed):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["node-ready"]}]})


@pytest.mark.usefixtures("gated")
def test_a_faulty_declaration_is_refused_by_the_name_of_its_setting(bed, declare, member):
    member()
    for text, field in [
        ("two words:NoSchedule", "key"),
        ("Example.com/x:NoSchedule", "key"),
        ("node.kubernetes.io/unschedulable:NoSchedule", "key"),
        ("node.cloudprovider.kubernetes.io/uninitialized:NoSchedule", "key"),
        ("node-usher/disrupted:NoSchedule", "key"),
        (f"{GATE}:NoSchedule", "key"),
        (f"long={'x' * 64}:NoSchedule", "value"),
        ("dedicated=gpu:Never", "effect"),
        (EVICTING, "effect"),
    ]:
        declare("fine:NoSchedule", text)

        assert f"pool_taints.pools[0].taints[1].{field}" in bed.rejection(events.schedule())
    assert not bed.writes()


@pytest.mark.parametrize(
    ("settings", "counts"), [({}, [1, 2, 3]), ({"no_execute_per_sweep": 2}, [2, 3, 3])]
)
def test_no_execute_reaches_a_limited_number_of_nodes_a_sweep(
    bed, declare, member, settings, counts
):
    nodes = [member() for _ in range(3)]
    pods = [bed.pod(node) for node in nodes]
    declare(EVICTING, "mild:NoSchedule", allow_no_execute=True, **settings)

    for count in counts:
        bed.sweep()
        bed.settle()
        assert sum(EVICTING in node.taints for node in nodes) == count
        assert all(node.tainted("mild") for node in nodes)
    wait(lambda: all(pod.gone for pod in pods))

    declare()
    bed.sweep()
    assert not any(node.taints for node in nodes)


def test_a_new_value_and_a_putting_back_keep_to_the_same_limit(bed, declare, member):
    nodes = [member(), member()]
    declare(EVICTING, allow_no_execute=True, no_execute_per_sweep=2)
    bed.sweep()

    declare("dedicated=tpu:NoExecute", no_execute_per_sweep=1)
    bed.sweep()
    assert sorted(text for node in nodes for text in node.taints) == [
        EVICTING,
        "dedicated=tpu:NoExecute",
    ]

    for node in nodes:
        node.untaint("dedicated")
        bed.send(events.launch(node))
        assert not node.taints
    bed.sweep()
    assert [text for node in nodes for text in node.taints] == ["dedicated=tpu:NoExecute"]


@pytest.mark.usefixtures("gated")
def test_new_nodes_behind_a_gate_get_no_execute_without_a_sweep(bed, declare, member):
    declare(EVICTING, on_arrival=["warming:NoExecute"], allow_no_execute=True)

    for node in [member(taints=[GATE], new=True) for _ in range(2)]:
        bed.send(events.launch(node))

        assert node.taints == {EVICTING, "warming:NoExecute"}


@pytest.mark.usefixtures("gated")
def test_a_gated_node_with_pods_to_lose_stays_shut_until_it_is_admitted(bed, declare, member):
    declare(EVICTING, allow_no_execute=True)
    node = member(taints=[GATE], new=True)
    bed.pod(node, tolerates=[GATE])

    bed.send(events.launch(node))
    assert node.taints == {f"{GATE}:NoSchedule"}

    bed.sweep()
    assert node.taints == {EVICTING}


def test_on_arrival_no_execute_is_limited_too_where_pods_came_first(bed, declare, member):
    declare(on_arrival=[EVICTING], allow_no_execute=True)
    nodes = [member(new=True), member(new=True)]
    for node in nodes:
        bed.pod(node)

    for count in (1, 2):
        bed.sweep()
        assert sum(EVICTING in node.taints for node in nodes) == count
