"""A kubelet can write its own Node's labels and annotations. That saves it from nothing, and
reaches no other node."""

import json

import pytest

from bed import DISRUPTED, INSTANCE_LABEL, OUT_OF_SERVICE, RECORD, events
from bed.names import unique

PAST, FAR = "2020-01-01T00:00:00Z", "9999-01-01T00:00:00Z"
# Kubernetes' limit on the keys and values of an object's annotations, together.
ANNOTATIONS_LIMIT = 256 * 1024
MARKS = [
    "cordon",
    "exclusion",
    {"taint": {"key": DISRUPTED, "value": "spot-interruption", "effect": "NoSchedule"}},
    {"taint": {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}},
]
UNREADABLE = [
    "",
    "\u00e9 {garbage",
    "[" * 50_000,
    '{"version": 1, "marks": 7}',
    '{"version": 2, "departure": {"spared": true}}',
]


def write(node, **metadata):
    node.patch_as_kubelet({"metadata": metadata})


def forge(node, **sections):
    write(node, annotations={RECORD: json.dumps({"version": 1, **sections}, separators=(",", ":"))})


def fill(node):
    used = sum(len(key) + len(value.encode()) for key, value in node.annotations.items())
    write(node, annotations={"filler": "x" * (ANNOTATIONS_LIMIT - used - len("filler"))})


def departure(at, deadline=FAR, **drain):
    cause = {"at": at, "response": "drain", "deadline": deadline, "boot": FAR, "terminates": True}
    return {"causes": {"spot-interruption": cause}, "drain": {"marked": at, **drain}}


@pytest.fixture
def see_out(bed, soon, power_off, fenced):
    """Warns and then stops the nodes. Each must be marked, emptied and fenced, and a neighbour
    in their target group, which is returned, must not be touched."""

    def run(*nodes, neighbour=None):
        neighbour = neighbour or bed.node()
        targets = bed.target_group(neighbour, *nodes, delay=0)
        pods, bystander = [bed.pod(node) for node in nodes], bed.pod(neighbour)

        for node in nodes:
            bed.send(events.spot_warning(node, action="stop"))
        soon(
            lambda: all(n.cordoned and n.excluded and n.tainted(DISRUPTED) for n in nodes), "marks"
        )
        soon(lambda: all(pod.gone for pod in pods), "the pods to go")
        power_off(*nodes)
        fenced(*nodes)

        assert not [call for call in bed.kubernetes.writes() if call.name == neighbour.name]
        assert bystander.running
        assert targets.serves(neighbour)
        return targets

    return run


def test_a_record_that_cannot_be_read_is_reported_and_kept(bed, see_out):
    texts = {bed.node(): text for text in UNREADABLE}
    for node, text in texts.items():
        write(node, annotations={RECORD: text})

    targets = see_out(*texts)
    bed.sweep()

    for node, text in texts.items():
        assert node.annotations[RECORD] == text
        assert RECORD in bed.reports(node, "unreadable-record")[0].message
        assert not targets.serves(node)


def test_times_in_the_far_future_put_nothing_off(bed, see_out):
    bed.configure(repair={"enabled": True})
    departing, returning, fenced, repaired = (bed.node() for _ in range(4))
    forge(departing, departure=departure(FAR))
    forge(returning, departure=departure(FAR, returning=FAR))
    forge(fenced, fence={"since": FAR, "boot": FAR}, arrival={"lost": FAR})
    run = {"step": "starting", "since": FAR, "boot": FAR, "asked": FAR}
    forge(repaired, repair={"attempts": 1, "last_attempt": FAR, "run": run})

    targets = see_out(departing, returning, fenced, repaired)

    assert not any(map(targets.serves, (departing, returning, fenced, repaired)))


def test_a_record_that_claims_that_all_is_done_is_not_believed(bed, see_out):
    done, long_done, doubled = (bed.node() for _ in range(3))
    marks = [{"mark": mark, "holders": ["departure", "fence"]} for mark in MARKS]
    fence = {"since": PAST, "boot": FAR}
    for node, at in ((done, events.schedule()["time"]), (long_done, PAST)):
        drained = departure(at, released=True, emptied=at, ledger={"surveyed": True})
        forge(node, marks=marks, departure=drained, fence=fence)
    holders = ("departure", "fence", "pool", "gate")
    forge(doubled, marks=[{"mark": mark, "holders": [each]} for mark in MARKS for each in holders])

    see_out(done, long_done, doubled)


def test_a_record_that_names_other_targets_moves_none(bed, see_out):
    leaving, returning, neighbour = (bed.node() for _ in range(3))
    theirs = bed.target_group(neighbour, tags={"team": "payments"})
    entry = {"group": theirs.arn, "port": 30080, "instance": neighbour.instance.id}
    targets = {"targets": [entry | {"standing": "registered"}]}
    forge(leaving, departure=departure(FAR, released=True, ledger=targets))
    forge(returning, departure={"drain": {"marked": PAST, "released": True, "ledger": targets}})
    bed.send(events.launch(returning))

    see_out(leaving, returning, neighbour=neighbour)

    assert theirs.serves(neighbour)
    assert not [call for call in bed.aws.writes() if theirs.arn in call.parameters.values()]


def test_a_record_full_of_invented_groups_does_not_use_up_a_neighbours_calls(bed):
    forger, neighbour = bed.node(), bed.node()
    targets, pod = bed.target_group(neighbour, bed.node(), delay=0), bed.pod(neighbour)
    prefix = targets.arn.partition("/")[0]
    invented = [
        {"group": f"{prefix}/invented/{n}", "port": 80, "standing": "registered"}
        for n in range(1000)
    ]
    forged = {"surveyed": True, "targets": invented}
    forge(forger, departure=departure(FAR, released=True, ledger=forged))
    write(forger, labels={"node-usher/deregistering": "true"})
    bed.aws.enforce_rate_limits()

    bed.send(events.spot_warning(neighbour))

    evicted = bed.when("pod-evicted", pod)
    assert not targets.serves(neighbour)
    assert bed.when("target-deregistered", neighbour) < evicted


def test_a_wrong_instance_label_neither_hides_a_node_nor_dooms_another(bed, see_out):
    neighbour = bed.node()
    # Their names are not EC2's, so only a list of all Nodes finds them.
    claims = {bed.node(name=unique("custom")): each for each in (neighbour.instance.id, "nonsense")}
    for node, claim in claims.items():
        write(node, labels={INSTANCE_LABEL: claim})

    see_out(*claims, neighbour=neighbour)

    assert all(node.labels[INSTANCE_LABEL] == node.instance.id for node in claims)


def test_annotations_that_are_full_keep_no_mark_off(bed, see_out, soon):
    plain, unreadable = bed.node(), bed.node()
    write(unreadable, annotations={RECORD: "garbage"})
    for node in (plain, unreadable):
        fill(node)

    targets = see_out(plain, unreadable)

    soon(lambda: not targets.serves(plain) and not targets.serves(unreadable))
    assert unreadable.annotations[RECORD] == "garbage"
    assert any("Too long" in each.message for each in bed.reports(kind="call-failed"))


def test_full_annotations_and_a_forged_record_together_keep_no_mark_off(bed, see_out):
    node = bed.node()
    holders = ("departure", "fence", "pool", "gate")
    forge(node, marks=[{"mark": mark, "holders": [each]} for mark in MARKS[:1] for each in holders])
    fill(node)

    see_out(node)
