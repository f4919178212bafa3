"""Nodes and pods of the size that EKS makes them."""

import hashlib
from collections.abc import Sequence

from bed import INSTANCE_LABEL
from bed.aws.instance import Instance
from bed.kubernetes.objects import taint, timestamp
from bed.names import REGION, ZONE, Json

LABELS = {
    "beta.kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/instance-type": "m7i.large",
    "beta.kubernetes.io/os": "linux",
    "eks.amazonaws.com/capacityType": "SPOT",
    "eks.amazonaws.com/nodegroup": "general-purpose",
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": "m7i.large",
    "topology.kubernetes.io/region": REGION,
    "topology.kubernetes.io/zone": ZONE,
}
CONDITIONS = {
    "MemoryPressure": ("False", "KubeletHasSufficientMemory"),
    "DiskPressure": ("False", "KubeletHasNoDiskPressure"),
    "PIDPressure": ("False", "KubeletHasSufficientPID"),
    "Ready": ("True", "KubeletReady"),
}
ROOM = {"cpu": "2", "ephemeral-storage": "80Gi", "memory": "8Gi", "pods": "110"}
IMAGES = [
    {
        "names": [
            f"registry.example.com/team/service-{n}@sha256:{hashlib.sha256(bytes(n)).hexdigest()}",
            f"registry.example.com/team/service-{n}:v1.{n}.0",
        ],
        "sizeBytes": 50_000_000 + n,
    }
    for n in range(16)
]


def node(instance: Instance, adopted: bool = True, taints: Sequence[str] = ()) -> Json:
    labels = LABELS | {"kubernetes.io/hostname": instance.dns_name}
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp())
    addresses = {"InternalIP": instance.private_ip, "InternalDNS": instance.dns_name}
    if instance.public_ip:
        addresses["ExternalIP"] = instance.public_ip
    return {
        "metadata": {
            "name": instance.dns_name,
            "labels": labels | ({INSTANCE_LABEL: instance.id} if adopted else {}),
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "spec": {"providerID": f"aws:///{ZONE}/{instance.id}", "taints": list(map(taint, taints))},
        "status": {
            "addresses": [{"type": kind, "address": value} for kind, value in addresses.items()],
            "allocatable": ROOM,
            "capacity": ROOM,
            "conditions": [
                {"type": kind, "status": status, "reason": reason, **times}
                for kind, (status, reason) in CONDITIONS.items()
            ],
            "images": IMAGES,
            "nodeInfo": {
                "architecture": "amd64",
                "containerRuntimeVersion": "containerd://2.1.4",
                "kubeletVersion": "v1.34.3",
                "operatingSystem": "linux",
                "osImage": "Amazon Linux 2023",
            },
        },
    }


def pod(name: str, instance: Instance, grace: int, padding: int = 0) -> Json:
    """There is no kubelet: with no grace it goes as it is evicted, and with any it never goes."""
    container: Json = {
        "name": "app",
        "image": "registry.example.com/team/service-1:v1.1.0",
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
    }
    if padding:
        container["env"] = [{"name": "SETTINGS", "value": "x" * padding}]
    return {
        "metadata": {"name": name, "labels": {"app": "service-1"}},
        "spec": {
            "nodeName": instance.dns_name,
            "terminationGracePeriodSeconds": grace,
            "containers": [container],
        },
    }
