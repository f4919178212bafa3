"""The cloud controller, which deletes the Nodes of terminated instances."""

from bed.aws.account import Account
from bed.kubernetes.api import Api
from bed.kubernetes.history import History
from bed.kubernetes.objects import instance_id, readiness
from bed.neighbours.loop import Loop

PERIOD = 5


class CloudController(Loop):
    """It looks only at Nodes that are not Ready, and repeats its delete while a Node stays."""

    def __init__(self, api: Api, history: History, aws: Account) -> None:
        self._api, self._history, self._instances = api, history, aws.ec2.instances
        super().__init__(PERIOD)

    def reconcile(self) -> None:
        for node in list(self._history.current["nodes"].values()):
            instance = self._instances.get(instance_id(node))
            if instance and instance.state == "terminated" and readiness(node) != "True":
                self._api.delete("nodes", node["metadata"]["name"])
