"""A stand-in for one node's kubelet: it reports the Node, and starts and ends its pods."""

import math
import time
import uuid

from bed.aws.instance import Instance
from bed.kubernetes.api import Api
from bed.kubernetes.objects import claims, is_finished, is_terminating, readiness, timestamp
from bed.names import Json

DRIVER = "ebs.csi.aws.com"
# Pod annotations: the seconds that it takes to end ("inf" for ever), and whether it gets Ready.
LINGER = "bed/linger"
READY = "bed/ready"
RENEW_SECONDS = 2.0


class Kubelet:
    def __init__(self, api: Api, name: str, instance: Instance, ready: bool, version: str) -> None:
        self.name, self.instance = name, instance
        # What it reports while it is alive. A scenario may change these at any time.
        self.ready = ready
        self.version = version
        self.reports_public_ip = True
        # It is silent until the instance has booted more often than this.
        self.silent_through_boot: float = 0
        self._api = api
        self._renewed = -math.inf
        self._has_lease = False
        self._reported: object = None
        self._ends: dict[str, float] = {}

    @property
    def alive(self) -> bool:
        return self.instance.powered and self.instance.boots > self.silent_through_boot

    @property
    def has_work(self) -> bool:
        """Whether there is something to do that no watch will announce."""
        due = any(end <= time.monotonic() for end in self._ends.values())
        return self.alive and (due or self._reported != self._facts())

    def renew(self) -> None:
        """Renews the Lease, if it is time to."""
        if not self.alive:
            self._reported = None
        elif time.monotonic() - self._renewed >= RENEW_SECONDS:
            self._renewed = time.monotonic()
            spec = {
                "holderIdentity": self.name,
                "leaseDurationSeconds": 40,
                "renewTime": timestamp(),
            }
            lease = {"metadata": {"name": self.name}, "spec": spec}
            if self._has_lease or self._api.get("leases", self.name, "kube-node-lease"):
                self._api.patch("leases", self.name, lease, "kube-node-lease")
            else:
                self._api.create("leases", lease, "kube-node-lease")
            self._has_lease = True

    def backdate_silence(self, seconds: float) -> None:
        """Writes what the node controller would have written that long ago."""
        then = timestamp(seconds)
        times = {"lastHeartbeatTime": then, "lastTransitionTime": then}
        condition = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", **times}
        if self._has_lease:
            self._api.patch("leases", self.name, {"spec": {"renewTime": then}}, "kube-node-lease")
        self._api.patch("nodes", f"{self.name}/status", {"status": {"conditions": [condition]}})

    def status(self) -> Json:
        """The status that the Node registers with."""
        room = {"cpu": "2", "memory": "8Gi", "pods": "110"}
        described = {"conditions": [self._condition()], "capacity": room, "allocatable": room}
        return described | {"addresses": self._addresses(), "nodeInfo": self._node_info()}

    def sync(self, node: Json, pods: list[Json]) -> None:
        facts = self._facts()
        self._report(node, pods)
        attached = {each["name"] for each in node["status"].get("volumesAttached", [])}
        present = {pod["metadata"]["uid"] for pod in pods}
        self._ends = {uid: end for uid, end in self._ends.items() if uid in present}
        for pod in pods:
            if is_terminating(pod):
                self._end(pod)
            elif not is_finished(pod) and attached.issuperset(map(_volume, claims(pod))):
                self._run(pod)
        self._reported = facts

    def _facts(self) -> object:
        instance = self.instance
        return self.ready, self.version, self.reports_public_ip, instance.boots, instance.public_ip

    def _report(self, node: Json, pods: list[Json]) -> None:
        status = node["status"]
        in_use = {_volume(claim) for pod in pods if not is_finished(pod) for claim in claims(pod)}
        wanted: Json = {"addresses": self._addresses(), "volumesInUse": sorted(in_use)}
        changes = {key: value for key, value in wanted.items() if status.get(key, []) != value}
        if not self._node_info().items() <= status["nodeInfo"].items():
            changes["nodeInfo"] = self._node_info()
        if readiness(node) != str(self.ready):
            changes["conditions"] = [self._condition()]
        if changes:
            self._api.patch("nodes", f"{self.name}/status", {"status": changes})

    def _run(self, pod: Json) -> None:
        metadata = pod["metadata"]
        ready = metadata.get("annotations", {}).get(READY, "True")
        if not self.ready or readiness(pod) == ready:
            return
        others = [each for each in pod["status"].get("conditions", []) if each["type"] != "Ready"]
        condition = {"type": "Ready", "status": ready, "lastTransitionTime": timestamp()}
        patch = {
            "metadata": {"resourceVersion": metadata["resourceVersion"]},
            "status": {"phase": "Running", "conditions": [*others, condition]},
        }
        self._api.patch("pods", f"{metadata['name']}/status", patch, metadata["namespace"])

    def _end(self, pod: Json) -> None:
        metadata, now = pod["metadata"], time.monotonic()
        linger = float(metadata.get("annotations", {}).get(LINGER, 0))
        uid = metadata["uid"]
        self._ends[uid] = min(self._ends.get(uid, math.inf), now + linger)
        if self._ends[uid] <= now:
            self._api.delete(
                "pods",
                metadata["name"],
                metadata["namespace"],
                gracePeriodSeconds=0,
                preconditions={"uid": uid},
            )

    def _condition(self) -> Json:
        return {
            "type": "Ready",
            "status": str(self.ready),
            "reason": "KubeletReady" if self.ready else "KubeletNotReady",
            "lastHeartbeatTime": timestamp(),
            "lastTransitionTime": timestamp(),
        }

    def _addresses(self) -> list[Json]:
        addresses = {
            "InternalIP": self.instance.private_ip,
            "InternalDNS": self.instance.dns_name,
            "ExternalIP": self.instance.public_ip if self.reports_public_ip else None,
        }
        return [{"type": kind, "address": value} for kind, value in addresses.items() if value]

    def _node_info(self) -> Json:
        boot = uuid.uuid5(uuid.NAMESPACE_OID, f"{self.instance.id} {self.instance.boots}")
        return {"bootID": str(boot), "kubeletVersion": self.version}


def _volume(claim: str) -> str:
    """The bed gives a claim, its volume and the volume's handle one name."""
    return f"kubernetes.io/csi/{DRIVER}^{claim}"
