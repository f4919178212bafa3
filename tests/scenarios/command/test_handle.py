"""`usher handle`."""

import json

from bed import DISRUPTED, events


def test_a_spot_warning_is_taken_to_its_end(bed, tmp_path):
    node, other = bed.node(), bed.node()
    group = bed.target_group(node, other)
    pod = bed.pod(node)
    file = tmp_path / "event.json"
    file.write_text(json.dumps(events.spot_warning(node)), encoding="utf-16")

    rehearsal = bed.usher("handle", str(file), "--dry-run")
    assert rehearsal.returncode == 0
    assert f"would evict default/{pod.name}" in rehearsal.stdout
    assert not bed.writes()

    done = bed.usher("handle", str(file))

    assert done.returncode == 0, done.stdout
    assert pod.gone
    assert not group.serves(node)
    assert bed.when("target-deregistered", node) < bed.when("pod-evicted", pod)


def test_dead_letters_are_read_in_each_wrapping(bed, usher_json):
    wrappings = [
        events.sqs,
        events.sns,
        lambda event: {
            "requestContext": {"condition": "RetriesExhausted"},
            "requestPayload": event,
        },
        lambda event: {"Messages": [{"Body": json.dumps(events.sns(event))}]},
        lambda event: {"Records": [{"Sns": events.sns(event)}]},
    ]
    for wrap in wrappings:
        node = bed.node()

        result = usher_json("handle", "-", stdin=json.dumps(wrap(events.rebalance(node))))

        assert result["outcome"] == "done"
        assert node.tainted(DISRUPTED)


def test_a_follow_up_message_is_finished_by_hand(bed):
    node = bed.node()
    pod = bed.pod(node)
    bed.queue.pause()
    bed.send(events.spot_warning(node))
    printed = {"Messages": [{"Body": message.body} for message in bed.queue.messages]}

    assert bed.usher("handle", "-", stdin=json.dumps(printed)).returncode == 0
    assert pod.gone


def test_bad_input_is_named_and_a_foreign_event_ignored(bed, usher_json):
    warning = events.spot_warning("i-nonsense")
    for text, word in [("", "not JSON"), ("{", "not JSON"), (json.dumps(warning), "instance-id")]:
        done = bed.usher("handle", "-", stdin=text)
        assert done.returncode == 2
        assert word in done.stderr
    assert bed.usher("handle", str(bed.folder / "missing.json")).returncode == 2

    result = usher_json("handle", "-", stdin=json.dumps(warning | {"source": "aws.s3"}))

    assert result["outcome"] == "ignored"
    assert not bed.kubernetes.calls()
