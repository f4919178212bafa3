import pytest

from bed import Bed, background, events, wait
from bed.permissions import audit

STORY_LINES = 300


@pytest.fixture(scope="session")
def running_bed():
    with Bed() as bed:
        yield bed


@pytest.fixture
def bed(running_bed):
    """An empty cluster and account. The scenario also fails if it broke an invariant, or
    needed more than a deployment with its settings would grant."""
    yield running_bed
    if background.interrupted.is_set():
        return
    try:
        problems = running_bed.problems() + audit.ungranted(running_bed)
    finally:
        running_bed.reset()
    assert not problems, "\n".join(problems)


@pytest.fixture
def scale_in(bed):
    """Holds an instance at a terminate hook, sends the event, and returns the action."""

    def begin(member, ago=0, destination="", **hook):
        action = bed.group().hook("terminate", **hook).begin(member, destination=destination)
        bed.send(events.lifecycle(action, ago))
        return action

    return begin


@pytest.fixture
def reported(bed):
    """Waits for a report of this kind about the node that holds all the words."""

    def find(node, kind, *words):
        __tracebackhide__ = True

        def found():
            return [r for r in bed.reports(node, kind) if all(w in r.message for w in words)]

        return wait(found, f"a {kind} report about {node} with {words}")[0]

    return find


@pytest.fixture
def another_pass(bed):
    """Waits until a follow-up has begun and ended, so that what did not happen had its chance."""

    def run():
        __tracebackhide__ = True
        seen = len(bed.functions.invocations)

        def ended():
            bed.queue.hurry()
            later = bed.functions.invocations[seen:]
            return any(each.function == "follow-up" and each.done.is_set() for each in later)

        wait(ended, "another pass")

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows a failed scenario's story, and what the functions logged."""
    report = yield
    bed = item.funcargs.get("bed")
    if bed and call.when == "call" and report.failed:
        report.sections.append(("story", "\n".join(bed.story().splitlines()[-STORY_LINES:])))
        report.sections.append(("logs", "\n".join(bed.functions.output()[-STORY_LINES:])))
    return report
