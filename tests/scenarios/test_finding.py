"""An instance's Node is the one with its providerID, whatever it is called."""

import pytest

from bed import INSTANCE_LABEL, events, wait


def full_lists(bed):
    return [call for call in bed.kubernetes.calls("list nodes") if call.is_full_list]


@pytest.mark.parametrize(
    "name",
    [lambda i: i.dns_name, lambda i: i.dns_name.partition(".")[0], lambda i: i.id],
    ids=["private DNS name", "short name", "instance id"],
)
def test_a_node_with_one_of_ec2s_names_is_found_without_a_list(bed, name):
    instance = bed.instance()
    node = bed.node(instance, name=name(instance))
    bed.queue.pause()

    bed.send(events.spot_warning(node))

    assert node.cordoned
    assert not full_lists(bed)


def test_a_labelled_node_is_marked_before_any_call_to_aws(bed):
    instance = bed.instance()
    node = bed.node(instance, name="any-name", labels={INSTANCE_LABEL: instance.id})
    bed.queue.pause()

    bed.send(events.spot_warning(node))

    marked = bed.when("cordoned", node)
    assert [c.action for c in bed.kubernetes.calls() if c.at < marked] == [
        "list nodes",
        "patch nodes",
    ]
    assert not [call for call in bed.aws.calls() if call.at < marked]
    assert not full_lists(bed)


def test_any_other_node_is_found_by_a_paged_list_in_follow_up(bed):
    node = bed.node(name="any-name")
    bed.queue.pause()

    bed.send(events.spot_warning(node))
    assert not full_lists(bed)
    bed.queue.resume()

    wait(lambda: node.cordoned)
    assert all("limit" in call.query for call in full_lists(bed))


def test_the_node_is_found_while_ec2_throttles(bed):
    node = bed.node()
    bed.aws.faults.throttle("ec2:*")

    bed.send(events.spot_warning(node))

    wait(lambda: node.cordoned)


def test_the_node_is_found_after_ec2_has_forgotten_its_name(bed):
    node = bed.node()
    node.instance.terminate()

    bed.send(events.state_change(node, "shutting-down"))

    wait(lambda: node.cordoned)


@pytest.mark.parametrize("form", ["aws:////{}", "{}"])
def test_each_form_of_provider_id_is_understood(bed, form):
    instance = bed.instance()
    node = bed.node(instance, provider_id=form.format(instance.id))

    bed.send(events.spot_warning(node))

    assert node.cordoned


def test_a_node_that_reuses_the_name_or_forges_the_label_is_left_alone(bed):
    doomed = bed.node(name="doomed")
    namesake = bed.node(private_ip=doomed.instance.private_ip)
    forger = bed.node()
    forger.patch_as_kubelet({"metadata": {"labels": {INSTANCE_LABEL: doomed.instance.id}}})

    bed.send(events.spot_warning(doomed))

    wait(lambda: doomed.cordoned)
    bed.settle()
    assert not namesake.cordoned
    assert not forger.cordoned


@pytest.mark.parametrize("cluster", ["other", None])
def test_other_peoples_instances_cause_no_write_and_no_list(bed, cluster):
    stranger = bed.instance(cluster=cluster)
    bed.target_group(stranger, bed.node())

    for event in (events.launch(stranger), events.spot_warning(stranger)):
        invocation = bed.send(event)
        assert invocation.outcome == "ignored"
        assert stranger.id in invocation.reason

    assert not bed.queue.sent
    assert not bed.writes()
    assert not full_lists(bed)
