"""For scripts/release: installed copies of `usher` handle a spot warning, outside the checkout."""

import json
import subprocess
import sys

from bed import Bed, events


def check(bed: Bed, usher: str) -> None:
    node, other = bed.node(), bed.node()
    group = bed.target_group(node, other)
    pod = bed.pod(node)
    subprocess.run(
        [usher, "handle", "-"],
        input=json.dumps(events.spot_warning(node)),
        env=bed.functions.environment | {"HOME": str(bed.folder)},
        cwd=bed.folder,
        text=True,
        timeout=120,
        check=True,
    )
    if not (node.cordoned and pod.gone and not group.serves(node)) or bed.problems():
        raise SystemExit(f"{usher} did not drain the node as it should:\n{bed.story()}")


if __name__ == "__main__":
    with Bed() as running:
        for path in sys.argv[1:]:
            check(running, path)
            print(f"{path} handled a spot warning", flush=True)
