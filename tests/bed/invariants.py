"""Rules that every call of the functions must keep, in every scenario."""

import json
from collections.abc import Iterator

from bed.aws import account
from bed.aws.instance import Instance
from bed.functions.service import Functions
from bed.kubernetes import front
from bed.names import CLUSTER, CLUSTER_TAG

NAMING_TAGS = (
    "KubernetesCluster",
    "eks:cluster-name",
    "eks:eks-cluster-name",
    "aws:eks:cluster-name",
)


def violations(kubernetes: front.Front, aws: account.Account, functions: Functions) -> list[str]:
    strangers = [each for each in aws.ec2.instances.values() if not _is_ours(each)]
    found = [f"{rule}: {call}" for call in kubernetes.calls() for rule in _in_kubernetes(call)]
    found += [f"{rule}: {call}" for call in aws.writes() for rule in _in_aws(call, strangers)]
    found += [
        f"a function crashed: {invocation} {invocation.output[-5:]}"
        for invocation in functions.invocations
        if invocation.error and invocation.error.get("errorType") == "Runtime.ExitError"
    ]
    return found


def _in_kubernetes(call: front.Call) -> Iterator[str]:
    body = call.body if isinstance(call.body, dict) else {}
    # A terminating namespace refuses evictions with the same status as RBAC does.
    if call.served and call.status == 403 and call.subresource != "eviction":
        yield "a request beyond the granted RBAC"
    if (
        call.action == "patch nodes"
        and "taints" in body.get("spec", {})
        and not body.get("metadata", {}).get("resourceVersion")
    ):
        yield "an unconditional write of the taint list"
    if call.resource == "pods" and call.is_write:
        options = body.get("deleteOptions") or body
        if options.get("gracePeriodSeconds") == 0:
            yield "a grace period of 0"
        if not options.get("preconditions", {}).get("uid"):
            yield "a pod removed without a UID precondition"


def _in_aws(call: account.Call, strangers: list[Instance]) -> Iterator[str]:
    stealing = call.parameters.get("AllowReassociation", True)
    if call.action == "ec2:AssociateAddress" and stealing:
        yield "an association that could take an address from its holder"
    text = json.dumps(call.parameters)
    if any(name in text for each in strangers for name in (each.id, *each.interfaces)):
        yield "a write to an instance without our cluster's tag"


def _is_ours(instance: Instance) -> bool:
    return CLUSTER_TAG in instance.tags or CLUSTER in map(instance.tags.get, NAMING_TAGS)
