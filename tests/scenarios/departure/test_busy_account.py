"""Target groups come and go, and ELB's rate limit is shared, while a node leaves and returns."""

import time

from bed import events, wait
from bench.coming_back import restarted_node

TEAM = {"team": "web"}
# This is more than the 40 calls that ELB allows in a burst.
MANY = 50


def test_a_group_that_is_deleted_after_it_was_listed_hides_no_other(bed):
    bed.configure(load_balancers={"tags": TEAM})
    node, stayer = bed.node(), bed.node()
    holding = [bed.target_group(node, stayer, tags=TEAM) for _ in range(4)]

    def make_a_group(_):
        bed.target_group(name="short-lived", tags=TEAM)

    def delete_it(_):
        groups = bed.aws.elb.groups
        del groups[next(arn for arn in groups if "short-lived" in arn)]

    bed.aws.faults.before("*:DescribeTargetGroups", make_a_group)
    deletions = bed.aws.faults.after("*:DescribeTargetGroups", delete_it)

    bed.send(events.spot_warning(node))

    wait(lambda: not any(group.serves(node) for group in holding), timeout=10)
    assert deletions.hits


def test_a_return_to_many_groups_ends_and_wastes_few_calls(bed):
    node, groups = restarted_node(bed, MANY)
    bed.aws.enforce_rate_limits()
    since = time.time()

    bed.send(events.launch(node))

    wait(lambda: all(group.serves(node) for group in groups), timeout=60)
    bed.settle()
    assert len(bed.aws.calls("elasticloadbalancing:*", since)) < 2 * MANY
