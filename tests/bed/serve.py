"""A bed left running, for `cargo lambda watch` and the `usher` command."""

import os
import shlex
import time
from pathlib import Path

import yaml

from bed import examples, tools
from bed.bed import Bed
from bed.server import LOOPBACK, free_port
from bed.timeline import Printer


def write_environment(bed: Bed, file: Path) -> None:
    """Writes the functions' variables, in a form that a shell and cargo-lambda both read.

    There is no queue, so one invocation takes its event to the end.
    """
    settings = bed.folder / "settings.yaml"
    settings.write_text(yaml.safe_dump(bed.settings))
    variables = bed.aws.environment() | {
        "KUBECONFIG": str(bed.kubernetes.kubeconfig),
        "USHER_CONFIG_FILE": str(settings),
    }
    file.write_text("".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items()))


def run(env_file: Path) -> None:
    print("Starting the bed", flush=True)
    with Bed() as bed:
        listed = examples.populate(bed)
        write_environment(bed, env_file)
        try:
            print(_instructions(bed, env_file, listed), flush=True)
            printer = Printer(bed.timeline)
            while True:
                bed.control_plane.check()
                printer.catch_up()
                time.sleep(0.5)
        finally:
            env_file.unlink(missing_ok=True)


def _instructions(bed: Bed, env_file: Path, listed: list[examples.Example]) -> str:
    address = f"--invoke-address {LOOPBACK} --invoke-port {free_port()}"
    environment = shlex.quote(os.path.relpath(env_file))
    kubectl = shlex.quote(os.path.relpath(tools.program("kubectl")))
    effects = "\n".join(f"  {each.function:<21} {each.node} {each.effect}" for each in listed)
    return f"""
{environment} holds:

{env_file.read_text()}
In other terminals:

  cargo lambda watch --env-file {environment} {address}
  cargo lambda invoke NAME --data-file tests/events/NAME.json {address}
  (set -a; . {shlex.quote(str(env_file.resolve()))}; cargo run --bin usher -- status)
  {kubectl} --kubeconfig {bed.control_plane.admin_kubeconfig} get nodes

NAME is one of:

{effects}

The bed is ready. What happens in it appears below. Ctrl-C stops it.
"""
