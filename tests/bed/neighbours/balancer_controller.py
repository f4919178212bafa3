"""The AWS Load Balancer Controller, for one target group of instances."""

from bed.aws.account import Account
from bed.aws.elb import TargetGroup
from bed.kubernetes.history import History
from bed.kubernetes.objects import instance_id, readiness
from bed.names import EXCLUDED, Json
from bed.neighbours.loop import Loop

PERIOD = 0.25
AUTOSCALERS_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")


class BalancerController(Loop):
    """It works only when the set of eligible Nodes has changed, and spares no last target."""

    def __init__(self, history: History, aws: Account, group: TargetGroup) -> None:
        self._history, self._aws, self._group = history, aws, group
        self._applied: set[str] | None = None
        super().__init__(PERIOD)

    def reconcile(self) -> None:
        wanted, group = self._eligible(), self._group
        if wanted == self._applied or not self._may_call("DescribeTargetHealth"):
            return
        present = {target for (target, _), state in group.targets().items() if state != "draining"}
        if present - wanted and not self._may_call("DeregisterTargets"):
            return
        for target in present - wanted:
            group.remove(target, group.port)
        if wanted - present and not self._may_call("RegisterTargets"):
            return
        for target in wanted - present:
            group.add(target, group.port, "healthy")
        self._applied = wanted

    def _may_call(self, operation: str) -> bool:
        return self._aws.admits(f"elasticloadbalancing:{operation}")

    def _eligible(self) -> set[str]:
        nodes = [node for node in list(self._history.current["nodes"].values()) if _is_open(node)]
        ready = [node for node in nodes if readiness(node) == "True"]
        # With no Ready Node at all, it keeps those whose readiness is unknown.
        chosen = ready or [node for node in nodes if readiness(node) == "Unknown"]
        return {instance_id(node) for node in chosen}


def _is_open(node: Json) -> bool:
    keys = {taint["key"] for taint in node["spec"].get("taints", [])}
    return EXCLUDED not in node["metadata"].get("labels", {}) and keys.isdisjoint(
        AUTOSCALERS_TAINTS
    )
