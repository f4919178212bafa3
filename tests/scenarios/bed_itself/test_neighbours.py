"""The stand-ins for the cloud controller, the load balancer controller and Auto Scaling."""

from bed import EXCLUDED, holds, wait


def test_the_cloud_controller_deletes_only_a_terminated_node_that_is_not_ready(bed):
    terminated, stopped, running = bed.node(), bed.node(), bed.node()
    terminated.instance.terminate()
    stopped.instance.stop()
    running.lose_contact()

    assert bed.when("node-not-ready", terminated) < bed.when("node-deleted", terminated)
    assert not stopped.gone
    assert not running.gone


def test_the_load_balancer_controller_follows_the_label_and_ignores_a_cordon(bed):
    node, cordoned = bed.node(), bed.node()
    targets = bed.target_group()
    bed.balancer_controller(targets)
    wait(lambda: targets.serves(node) and targets.serves(cordoned))

    cordoned.cordon()
    node.label({EXCLUDED: "false"})
    wait(lambda: not targets.serves(node))
    node.label({EXCLUDED: None})

    wait(lambda: targets.serves(node))
    assert not bed.timeline.moments(cordoned, what="target-deregistered")


def test_the_load_balancer_controller_waits_for_the_accounts_rate_limit(bed, monkeypatch):
    node, targets = bed.node(), bed.target_group()
    with monkeypatch.context() as patch:
        patch.setattr("bed.aws.limits.ELB_ALL", (0, 0))
        bed.aws.enforce_rate_limits()
        bed.balancer_controller(targets)
        holds(lambda: not targets.serves(node), 1)

    wait(lambda: targets.serves(node))


def test_a_group_replaces_its_members_from_its_warm_pool_first(bed):
    group, warm = bed.group(), bed.instance()
    first = bed.node(group=group)
    group.add_warm(warm)
    replacer = bed.keep_size(group)

    first.instance.stop()
    wait(lambda: replacer.replacements == [warm] and first.instance.state == "terminated")
    assert warm.state == "running"
    warm.terminate()

    wait(lambda: len(replacer.replacements) == 2)
    [fresh] = group.members
    assert fresh is replacer.replacements[1]
    assert bed.api.get("nodes", fresh.dns_name)
