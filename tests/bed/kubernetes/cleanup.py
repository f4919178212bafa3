"""Empties the cluster between scenarios."""

from bed.kubernetes.api import Api
from bed.kubernetes.history import History
from bed.waiting import wait

# Owners come before what they would make again.
RESOURCES = (
    "deployments",
    "replicasets",
    "statefulsets",
    "daemonsets",
    "poddisruptionbudgets",
    "pods",
    "nodes",
    "volumeattachments",
    "persistentvolumeclaims",
    "persistentvolumes",
)


def empty(api: Api, history: History) -> None:
    def nothing_left() -> bool:
        found = [_delete_all(api, resource) for resource in RESOURCES]
        return not any(found) and not any(history.current.values())

    wait(nothing_left, "the cluster to empty")
    api.delete("leases", namespace="kube-node-lease")
    # Made anew, since a scenario may have deleted it.
    api.delete("leases", "node-usher", "kube-system")
    api.create("leases", {"metadata": {"name": "node-usher"}}, "kube-system")
    api.delete("events", namespace="default")


def _delete_all(api: Api, resource: str) -> bool:
    """Says whether there was anything to delete."""
    namespaces = {each["metadata"].get("namespace", "") for each in api.items(resource)}
    for namespace in namespaces:
        api.delete(resource, namespace=namespace, gracePeriodSeconds=0)
    return bool(namespaces)
