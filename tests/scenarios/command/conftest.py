import json
import subprocess

import pytest

from bed import binaries


@pytest.fixture
def usher_json(bed):
    """Runs the command for its JSON, and checks its exit code."""

    def run(*arguments, code=0, **options):
        done = bed.usher(*arguments, "-o", "json", **options)
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def start_usher(bed):
    """Starts the command without waiting for it."""
    started = []

    def start(*arguments, stdout=subprocess.PIPE):
        process = subprocess.Popen(
            [binaries.binary("usher"), *arguments],
            env=bed.functions.environment | {"HOME": str(bed.folder)},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()
