"""The bed, less all that would take CPU from what is measured.

There is no proxy, watch, kubelet or controller. The functions and the floors both connect straight
to the API server, and its audit log times them.
"""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from bed import CLUSTER, DISRUPTED, EXCLUDED, RECORD, background, events, tools, wait
from bed.aws.account import Account
from bed.aws.builders import AwsBuilders
from bed.aws.instance import Instance
from bed.aws.queue import Queue
from bed.functions.pump import Pump
from bed.functions.service import Functions
from bed.kubernetes.control_plane import ControlPlane
from bed.kubernetes.objects import taint_texts
from bed.kubernetes.rbac import Grant
from bed.names import Json, unique
from bed.timeline import Timeline
from bench import objects
from bench.audit import Audit
from bench.bare import in_parallel

# `follow_up_concurrency` in infra/terraform. Lambda does not limit the event functions, which get
# as many here.
CONCURRENCY = 10
SWEEP_TIMEOUT = 55.0
UNMARK = {
    "metadata": {
        "labels": {EXCLUDED: None, "node-usher/deregistering": None},
        "annotations": {RECORD: None},
    },
    "spec": {"unschedulable": None, "taints": None},
}


class Rig(AwsBuilders):
    """A context manager. The cluster only grows, and each measure leaves it as it found it."""

    functions: Functions

    def __init__(self, scale: float, etcd: Path | None) -> None:
        self._scale, self.etcd = scale, etcd
        # The instances of the Nodes.
        self.fleet: list[Instance] = []
        # The most bytes that a process of each function has held.
        self.peaks: dict[str, int] = {}

    def __enter__(self) -> Self:
        background.unwind_on_signals()
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="usher-bench-")))
            self.audit, self.plane = Audit(folder), ControlPlane(folder)
            self.plane.api_server_flags = self.audit.flags
            self.plane.programs = {"etcd": self.etcd} if self.etcd else {}
            stack.callback(self.plane.stop)
            self.plane.start(controllers=False)
            self.api = self.plane.admin
            Grant(self.api, "rbac")
            self._kubeconfig = self.plane.write_kubeconfig(
                folder / "functions.kubeconfig", self.plane.url, self.plane.function_token
            )
            self._kubectl = tools.program("kubectl")
            self.timeline = Timeline()
            self.aws = Account(self.timeline)
            stack.callback(self.aws.stop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def scaled(self, count: int) -> int:
        return max(2, round(count * self._scale))

    def grow(self, size: int) -> None:
        new = [self.instance(spot=True) for _ in range(size - len(self.fleet))]
        in_parallel(lambda each: self.api.create("nodes", objects.node(each)), new, 8)
        self.fleet += new

    def sample(self, count: int) -> list[Instance]:
        """So many of the fleet, evenly spread."""
        return self.fleet[:: len(self.fleet) // count][:count]

    def add_pods(
        self, instances: Sequence[Instance], each: int, grace: int = 0, padding: int = 0
    ) -> list[str]:
        pods = [
            objects.pod(unique("pod"), on, grace, padding) for on in instances for _ in range(each)
        ]
        in_parallel(lambda pod: self.api.create("pods", pod, "default"), pods, 8)
        return [pod["metadata"]["name"] for pod in pods]

    def unmark(self, instances: Sequence[Instance], check: bool = True) -> None:
        """Takes the marks off, having checked that they were on."""

        def unmark(instance: Instance) -> None:
            if check:
                node = self.api.get("nodes", instance.dns_name)
                assert node
                assert _is_marked(node), f"{instance.dns_name} was not marked"
            self.api.patch("nodes", instance.dns_name, UNMARK)

        in_parallel(unmark, instances, 8)

    def kubectl(self, *arguments: str) -> None:
        environment = {"HOME": self.plane.folder, "KUBECONFIG": self.plane.admin_kubeconfig}
        subprocess.run(
            [self._kubectl, *arguments], env=environment, check=True, capture_output=True
        )

    @contextlib.contextmanager
    def deployed(self, **settings: Any) -> Iterator[None]:
        """Cold functions, an empty queue, and AWS's rate limits with their whole bursts."""
        self.aws.queue = Queue(self.aws.queue.url)
        self.aws.enforce_rate_limits()
        environment = {
            "KUBECONFIG": str(self._kubeconfig),
            "USHER_CONFIG": json.dumps({"cluster": CLUSTER, **settings}),
            "USHER_QUEUE_URL": self.aws.queue.url,
            "USHER_WARNINGS_ARE_QUEUED": "true",
        }
        self.functions = Functions(self.aws.environment() | environment)
        pump = Pump(self.aws.queue, self.functions, CONCURRENCY)
        try:
            yield
            # A timeout is part of the figure: the queue delivers its batch again.
            ended = [each for each in list(self.functions.invocations) if each.ended]
            failed = [each for each in ended if each.error and not each.timed_out]
            assert not failed, f"{len(failed)} invocations failed: {failed[0]}"
        finally:
            self.note_peaks()
            pump.stop()
        assert not (failures := background.take_failures()), "\n".join(failures)
        self.api.delete("leases", "node-usher", "kube-system")
        self.api.create("leases", {"metadata": {"name": "node-usher"}}, "kube-system")

    def note_peaks(self) -> None:
        for sandbox in self.functions.sandboxes():
            peak = max(self.peaks.get(sandbox.function, 0), sandbox.peak_memory())
            self.peaks[sandbox.function] = peak

    def send(self, *batch: Json) -> None:
        """As the deployed rules do. A spot warning goes to the queue too, which has no limit."""
        for event in batch:
            if events.function_for(event) == "spot-interruption":
                self.aws.queue.put(event)

        def invoke(event: Json) -> Json:
            return self.functions.start(events.function_for(event), event).response

        in_parallel(invoke, batch, CONCURRENCY)

    def settle(self, timeout: float = 120) -> None:
        queue = self.aws.queue

        def quiet() -> bool:
            return not queue.messages and self.functions.idle and not queue.messages

        wait(quiet, "the queue to empty", timeout)


def _is_marked(node: Json) -> bool:
    return (
        bool(node["spec"].get("unschedulable"))
        and f"{DISRUPTED}=spot-interruption:NoSchedule" in taint_texts(node)
        and EXCLUDED in node["metadata"]["labels"]
    )
