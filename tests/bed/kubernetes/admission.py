"""Builders of real admission webhooks and policies: slow, dead, or refusing."""

import base64
import json
import ssl
import threading
from collections.abc import Callable, Sequence
from typing import Literal, Self

from bed.faults import ApiError
from bed.kubernetes.api import Api, path
from bed.kubernetes.control_plane import ControlPlane
from bed.names import Json, unique
from bed.server import LOOPBACK, Request, Response, Server
from bed.waiting import wait

# Each webhook and policy also refuses a ConfigMap of its own name, which shows that it is in force.
PROBED = "configmaps"


class Admission:
    """One webhook or policy. It lasts until `remove`, its `with` block, or the scenario ends."""

    def __init__(self, api: Api, name: str, objects: dict[str, Json], end: Callable[[], None]):
        self.name = name
        self._api, self._objects, self._end = api, objects, end
        for resource, body in objects.items():
            api.create(resource, {"metadata": {"name": name}, **body})
        wait(self._is_in_force, f"{name} to take effect")

    def remove(self) -> None:
        if self._objects:
            while self._objects:
                self._api.delete(self._objects.popitem()[0], self.name)
            wait(lambda: not self._is_in_force(), f"{self.name} to lapse")
            self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _is_in_force(self) -> bool:
        target = f"{path(PROBED, '', 'default')}?dryRun=All"
        try:
            self._api.request("POST", target, {"metadata": {"name": self.name}})
        except ApiError as error:
            return self.name in error.message
        return False


class Admissions:
    """`resources` are as RBAC spells them, and `only` names the objects that are concerned."""

    api: Api
    control_plane: ControlPlane
    admissions: list[Admission]

    def webhook(
        self,
        *resources: str,
        only: Sequence[str] = (),
        delay: float = 0,
        refusal: Json | None = None,
        timeout: int = 30,
        on_failure: Literal["Ignore", "Fail"] = "Ignore",
        mutating: bool = False,
    ) -> Admission:
        """Answers after `delay`. It allows the write, unless it is given a `refusal` status."""
        name, plane, removed = (
            f"{unique('webhook')}.example.com",
            self.control_plane,
            threading.Event(),
        )

        def answer(request: Request) -> Response:
            asked = json.loads(request.body)["request"]
            is_probe = asked["resource"]["resource"] == PROBED
            removed.wait(0 if is_probe else delay)
            status = {"message": "a probe"} if is_probe else refusal
            verdict = {"uid": asked["uid"], "allowed": status is None, "status": status}
            review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
            body = json.dumps(review | {"response": verdict}).encode()
            return Response(200, body, {"Content-Type": "application/json"})

        def end() -> None:
            removed.set()
            server.close()

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.certificate, plane.key)
        server = Server(answer, tls=tls)
        authority = base64.b64encode(plane.certificate.read_bytes()).decode()
        webhook = {
            "name": name,
            "clientConfig": {"url": f"https://{LOOPBACK}:{server.port}/", "caBundle": authority},
            "rules": [_rule(resources)],
            "matchConditions": _conditions(name, only),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": on_failure,
            "timeoutSeconds": timeout,
        }
        kind = "mutating" if mutating else "validating"
        return self._admit(name, {f"{kind}webhookconfigurations": {"webhooks": [webhook]}}, end)

    def dead_webhook(
        self,
        *resources: str,
        only: Sequence[str] = (),
        timeout: int = 10,
        on_failure: Literal["Ignore", "Fail"] = "Ignore",
        mutating: bool = False,
    ) -> Admission:
        """Never answers, so each write waits for its `timeout`, by default Kubernetes' own."""
        return self.webhook(
            *resources,
            only=only,
            delay=timeout + 1,
            timeout=timeout,
            on_failure=on_failure,
            mutating=mutating,
        )

    def policy(
        self, *resources: str, message: str, only: Sequence[str] = (), reason: str = "Invalid"
    ) -> Admission:
        """A ValidatingAdmissionPolicy that refuses every write."""
        name = unique("policy")
        spec = {
            "matchConstraints": {"resourceRules": [_rule(resources)]},
            "matchConditions": _conditions(name, only),
            "validations": [{"expression": "false", "message": message, "reason": reason}],
        }
        binding = {"policyName": name, "validationActions": ["Deny"]}
        objects: dict[str, Json] = {
            "validatingadmissionpolicies": {"spec": spec},
            "validatingadmissionpolicybindings": {"spec": binding},
        }
        return self._admit(name, objects, lambda: None)

    def _admit(self, name: str, objects: dict[str, Json], end: Callable[[], None]) -> Admission:
        self.admissions.append(Admission(self.api, name, objects, end))
        return self.admissions[-1]


def _rule(resources: Sequence[str]) -> Json:
    anything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"]}
    return anything | {"resources": [*resources, PROBED]}


def _conditions(name: str, only: Sequence[str]) -> list[Json]:
    concerned = f"request.name in {json.dumps(list(only))}" if only else "true"
    expression = f"request.resource.resource == '{PROBED}' ? request.name == '{name}' : {concerned}"
    return [{"name": "concerned", "expression": expression}]
