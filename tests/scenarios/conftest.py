import pytest

from bed import Bed, background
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows a failed scenario's story, and what the functions logged."""
    report = yield
    bed = item.funcargs.get("bed")
    if bed and call.when == "call" and report.failed:
        report.sections.append(("story", "\n".join(bed.story().splitlines()[-STORY_LINES:])))
        report.sections.append(("logs", "\n".join(bed.functions.output()[-STORY_LINES:])))
    return report
