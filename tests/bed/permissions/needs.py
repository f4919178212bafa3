"""Asks the Terraform module what it would grant and route under some settings."""

import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bed import tools
from bed.names import ACCOUNT, REGION, ROOT, Json

MODULE = ROOT / "infra" / "terraform" / "modules" / "needs"
NAME = "node-usher-bed"


@dataclass(frozen=True)
class Needs:
    rules: Json
    statements: list[Json]
    rbac_files: list[str]


def needs(settings: Json) -> Needs:
    return _evaluate(json.dumps(settings, sort_keys=True))


@functools.cache
def _evaluate(settings: str) -> Needs:
    place = {"partition": "aws", "region": REGION, "account": ACCOUNT}
    variables = {"settings": json.loads(settings), "name": NAME, "place": place}
    with tempfile.TemporaryDirectory(prefix="usher-needs-") as folder:
        given, state = Path(folder, "given.tfvars.json"), Path(folder, "state")
        given.write_text(json.dumps(variables))
        # The module has no resources, so this only computes its outputs.
        command = ["apply", "-auto-approve", "-no-color", f"-var-file={given}", f"-state={state}"]
        done = subprocess.run(
            [tools.program("terraform"), *command],
            cwd=MODULE,
            env=tools.OFFLINE | {"TF_CLI_CONFIG_FILE": os.devnull, "HOME": folder},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"Terraform refuses the settings {settings}:\n{done.stderr}"
        outputs = json.loads(state.read_text())["outputs"]
    return Needs(*(outputs[name]["value"] for name in ("rules", "statements", "rbac_files")))
