"""Reading and writing the parts of Kubernetes objects that the bed cares about."""

from datetime import UTC, datetime, timedelta

from bed.names import Json


def timestamp(seconds_ago: float = 0) -> str:
    return (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def taint(text: str) -> Json:
    """A taint from `KEY[=VALUE][:EFFECT]`. The effect is NoSchedule unless given."""
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect or "NoSchedule"} | ({"value": value} if value else {})


def taint_texts(node: Json) -> set[str]:
    """A Node's taints, as kubectl writes them."""
    return {
        f"{each['key']}{'=' if each.get('value') else ''}{each.get('value', '')}:{each['effect']}"
        for each in node.get("spec", {}).get("taints", [])
    }


def readiness(node_or_pod: Json) -> str | None:
    """The status of the Ready condition: True, False or Unknown."""
    conditions = node_or_pod.get("status", {}).get("conditions", [])
    return next((each["status"] for each in conditions if each["type"] == "Ready"), None)


def instance_id(node: Json) -> str:
    """The last part of a Node's providerID."""
    return str(node["spec"].get("providerID", "")).rpartition("/")[2]


def is_terminating(anything: Json) -> bool:
    return "deletionTimestamp" in anything.get("metadata", {})


def is_finished(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def claims(pod: Json) -> list[str]:
    volumes = pod["spec"].get("volumes", [])
    return [
        v["persistentVolumeClaim"]["claimName"] for v in volumes if "persistentVolumeClaim" in v
    ]
