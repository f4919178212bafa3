"""Installs packages from conda-forge. Usage: python -P conda.py FOLDER PACKAGE...

It has a process of its own, since rattler's threads can crash an interpreter that is shutting down.
"""

import asyncio
import os
import sys

import rattler


async def install(folder: str, *packages: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)
