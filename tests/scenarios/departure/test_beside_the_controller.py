"""Others change the target groups too: the AWS Load Balancer Controller, and people."""

import pytest

from bed import EXCLUDED, events, wait

LONG_DELAY = 300


@pytest.mark.parametrize("cause", ["spot warning", "hook"])
def test_a_last_target_that_the_controller_drops_first_loses_its_pods_at_once(bed, scale_in, cause):
    bed.configure(departure={"urgent_load_balancer_wait": "100s"})
    node = bed.node()
    targets, pod = bed.target_group(node, delay=LONG_DELAY), bed.pod(node, grace=5)
    bed.balancer_controller(targets)
    bed.queue.pause()

    if cause == "hook":
        # EKS labels a node of a managed group before it terminates it.
        node.label({EXCLUDED: "true"})
        scale_in(node)
    else:
        bed.send(events.spot_warning(node))
    wait(lambda: not targets.serves(node))
    bed.queue.resume()

    wait(lambda: pod.gone, timeout=20)
    assert targets.states(node) == {targets.port: "draining"}
