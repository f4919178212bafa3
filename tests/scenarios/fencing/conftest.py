import time

import pytest

from bed import events, wait

SWEEP_SECONDS = 4


@pytest.fixture
def sweep_until(bed):
    """Waits for a condition while the sweep runs on a schedule, more often than in a deployment."""

    def until(condition, what="", timeout=120):
        due = 0

        def look():
            nonlocal due
            if time.monotonic() >= due:
                bed.start(events.schedule()).finished()
                due = time.monotonic() + SWEEP_SECONDS
            return condition()

        return wait(look, what, timeout)

    return until


@pytest.fixture
def sick_node(bed):
    """Builds a node whose machine runs, and which has been not Ready for ten minutes."""

    def build(**options):
        node = bed.node(**options)
        # A first renewal that came after the backdating would be a fresh sign of life.
        wait(lambda: bed.api.get("leases", node.name, "kube-node-lease"))
        node.lose_contact(seconds_ago=600)
        return node

    return build


@pytest.fixture
def power_calls(bed):
    """What EC2 was asked to do with a node's instance, in order, failed calls included."""

    def of(node):
        return [
            "ForceStop"
            if call.parameters.get("Force")
            else call.action[4:].removesuffix("Instances")
            for call in bed.aws.writes()
            if node.instance.id in call.parameters.get("InstanceIds", [])
        ]

    return of
