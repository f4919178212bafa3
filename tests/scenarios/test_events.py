"""Events that are wrapped, not ours, or malformed, and settings that are wrong."""

import pytest

from bed import GATE, events, examples, wait


def test_each_example_event_has_its_effect(bed):
    for example in examples.populate(bed):
        assert not example.has_had_effect(), example.function

        bed.send(example.event, to=example.function)

        wait(example.has_had_effect, f"the effect of {example.file.name}")


def test_the_queue_takes_events_bare_or_in_an_sns_envelope(bed):
    bare, wrapped, direct = bed.node(), bed.node(), bed.node()
    action = bed.group().hook("terminate").begin(direct)

    bed.queue.put(events.spot_warning(bare))
    bed.queue.put(events.sns(events.spot_warning(wrapped)))
    bed.queue.put(events.lifecycle_notification(action))

    wait(lambda: bare.cordoned and wrapped.cordoned and direct.cordoned)


def test_an_event_that_is_not_ours_succeeds_with_a_reason(bed):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})
    node = bed.node(taints=[GATE])
    address = bed.address(on=node)
    foreign = {
        "spot-interruption": events.spot_warning(node)
        | {"source": "aws.s3", "detail-type": "Other"},
        "eip-association": events.address_associated(address, error="Client.UnauthorizedOperation"),
        "follow-up": events.sqs({"Event": "autoscaling:TEST_NOTIFICATION"}),
    }

    for function, event in foreign.items():
        invocation = bed.send(event, to=function)
        assert invocation.outcome == "ignored"
        assert invocation.reason

    assert not bed.writes()
    assert not bed.queue.sent


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"detail": {"instance-action": "terminate"}}, "instance-id"),
        ({"detail": {"instance-id": "web-1"}}, "instance-id"),
        ({"time": "yesterday"}, "time"),
    ],
)
def test_a_malformed_event_is_an_error_that_names_the_field(bed, change, field):
    node = bed.node()

    assert field in bed.rejection(events.spot_warning(node) | change)
    assert not bed.writes()


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"dry_rnu": True}, "dry_rnu"),
        ({"departure": {"timeout": "soon"}}, "timeout"),
        ({"cluster": None}, "cluster"),
    ],
)
def test_bad_settings_are_an_error_that_names_the_field(bed, settings, field):
    node = bed.node()
    bed.configure(**settings)

    assert field in bed.rejection(events.spot_warning(node))
    assert not bed.writes()
