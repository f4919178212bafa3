"""The taint list has many writers, and only what we added is ours to remove."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from bed import GATE, RECORD, wait

GPU, TPU = "dedicated=gpu:NoSchedule", "dedicated=tpu:NoSchedule"


def test_the_record_of_ownership_is_in_the_patch_that_adds_the_taint(bed, declare, member):
    member()
    declare(GPU)

    bed.sweep()

    (patch,) = [call.body for call in bed.kubernetes.writes() if call.status == 200]
    assert [taint["key"] for taint in patch["spec"]["taints"]] == ["dedicated"]
    (holding,) = json.loads(patch["metadata"]["annotations"][RECORD])["marks"]
    assert (holding["mark"]["taint"]["key"], holding["holders"]) == ("dedicated", ["pool"])


def test_taints_that_were_there_before_us_stay_after_us(bed, declare, member):
    other_effect = "dedicated=x:PreferNoSchedule"
    same, different, beside = (member(taints=[text]) for text in (GPU, TPU, other_effect))
    declare(GPU)

    bed.sweep()
    assert (same.taints, different.taints, beside.taints) == ({GPU}, {TPU}, {GPU, other_effect})
    assert bed.reports(same, "taint-shared")
    assert bed.reports(different, "taint-conflict", "warning")

    declare()
    bed.sweep()
    assert (same.taints, different.taints, beside.taints) == ({GPU}, {TPU}, {other_effect})


def test_a_writer_that_changes_our_value_is_reported_once_and_not_fought(bed, declare, member):
    node = member()
    declare(GPU)
    bed.sweep()

    node.taint(TPU)
    bed.sweep()
    since = time.time()
    bed.sweep()

    assert node.taints == {TPU}
    assert not bed.writes(since)
    assert [event["reason"] for event in bed.kubernetes.events()].count("TaintConflict") == 1

    node.untaint("dedicated")
    bed.sweep()
    assert node.taints == {GPU}


def test_an_on_arrival_taint_whose_place_is_taken_is_reported(bed, declare, member):
    declare(on_arrival=[GPU])
    node = member(taints=[TPU], new=True)

    bed.sweep()

    assert node.taints == {TPU}
    assert bed.reports(node, "taint-conflict", "warning")


def test_where_two_pools_disagree_the_taint_stays_as_it_is(bed, declare, member):
    declare(GPU, "agreed:NoSchedule")
    tainted = member()
    bed.sweep()
    fresh = member()
    for node in (tainted, fresh):
        node.label({"team": "ml"})
    taints = [
        {"key": "dedicated", "value": "ml", "effect": "NoSchedule"},
        {"key": "agreed", "effect": "NoSchedule"},
    ]
    bed.configure(
        pool_taints={
            "pools": [
                {"node_labels": {"team": "ml"}, "taints": taints},
                *bed.settings["pool_taints"]["pools"],
            ]
        }
    )

    bed.sweep()

    assert (tainted.taints, fresh.taints) == ({GPU, "agreed:NoSchedule"}, {"agreed:NoSchedule"})
    assert bed.reports(tainted, "taint-conflict")
    assert bed.reports(fresh, "taint-conflict")


def test_taints_that_cluster_api_lists_are_left_to_it(bed, declare, member):
    listed = {"cluster.x-k8s.io/taints-from-machine": "other:NoSchedule,dedicated:NoSchedule"}
    from_the_start, taken_over = member(annotations=listed), member()
    declare(GPU)
    bed.sweep()
    assert not from_the_start.taints
    assert bed.reports(from_the_start, "taint-conflict")

    taken_over.annotate(listed)
    declare()
    bed.sweep()

    assert taken_over.taints == {GPU}


def test_a_pool_taint_whose_key_becomes_a_gates_waits_for_the_gates_conditions(
    bed, declare, member
):
    node = member()
    declare(f"{GATE}:NoSchedule")
    bed.sweep()

    declare()
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})
    bed.sweep()
    assert node.tainted(GATE)

    bed.address(on=node)
    wait(lambda: not node.taints)


def test_a_taint_that_lands_between_our_read_and_our_patch_survives(bed, declare, member):
    node = member()
    declare(GPU)
    rivals = iter(["first:NoSchedule", "second:NoSchedule"])
    bed.kubernetes.faults.before("patch nodes", lambda _: node.taint(next(rivals)), times=2)

    bed.sweep()

    assert node.taints == {GPU, "first:NoSchedule", "second:NoSchedule"}


def test_the_same_taint_from_a_writer_that_gets_in_first_is_not_ours(bed, declare, member):
    node = member()
    declare(GPU)
    bed.kubernetes.faults.before("patch nodes", lambda _: node.taint(GPU), times=1)
    bed.sweep()

    declare()
    bed.sweep()

    assert node.taints == {GPU}


def test_another_writer_loses_nothing_while_the_declaration_keeps_changing(bed, declare, member):
    nodes, sweeps = [member() for _ in range(3)], []

    def has_raced():
        conflicts = sum(call.status == 409 for call in bed.kubernetes.calls("patch nodes"))
        return len(sweeps) >= 6 and conflicts >= 3

    def write(node):
        """Adds numbered taints, and removes the odd ones again. Returns those that should stay."""
        kept = set()
        for number in range(1000):
            if has_raced():
                break
            node.taint(f"foreign-{number}")
            if number % 2:
                node.untaint(f"foreign-{number}")
            else:
                kept.add(f"foreign-{number}:NoSchedule")
        return kept

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write, node) for node in nodes]
        while not all(writer.done() for writer in writers):
            declare(f"dedicated=v{len(sweeps)}:NoSchedule", f"round-{len(sweeps)}:NoSchedule")
            sweeps.append(bed.sweep())
    assert has_raced()

    declare(GPU)
    bed.sweep()
    assert [node.taints for node in nodes] == [writer.result() | {GPU} for writer in writers]
    since = time.time()
    bed.sweep()
    assert not bed.writes(since)
