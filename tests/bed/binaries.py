"""Builds the product and finds its binaries."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

from bed.names import ROOT


@functools.cache
def folder() -> Path:
    """USHER_BIN_DIR if it is set, and otherwise the output of a fresh build."""
    if given := os.environ.get("USHER_BIN_DIR"):
        return Path(given).resolve()
    print("Building node-usher (the first build takes ten minutes or more)", file=sys.stderr)
    # Always the whole workspace: one package may select other features, and so compile
    # aws-sdk-ec2 again.
    if subprocess.run(["cargo", "build", "--workspace", "--locked"], cwd=ROOT).returncode:
        raise SystemExit("the build failed")
    metadata = subprocess.check_output(
        ["cargo", "metadata", "--format-version=1", "--no-deps"], cwd=ROOT
    )
    return Path(json.loads(metadata)["target_directory"]) / "debug"


def binary(name: str) -> Path:
    """The path of a function, or of the `usher` command."""
    path = folder() / name
    if not path.exists():
        raise FileNotFoundError(f"{path} has not been built")
    return path
