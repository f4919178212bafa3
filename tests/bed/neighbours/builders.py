"""Builders of the neighbours that run only where a scenario asks for them."""

from collections.abc import Sequence

from bed.aws.elb import TargetGroup
from bed.aws.groups import Group
from bed.aws.instance import Instance
from bed.kubernetes.history import History
from bed.kubernetes.nodes import Nodes
from bed.neighbours.balancer_controller import BalancerController
from bed.neighbours.loop import Loop
from bed.neighbours.replacer import Replacer


class Neighbours(Nodes):
    history: History
    neighbours: list[Loop]

    def balancer_controller(self, targets: TargetGroup) -> BalancerController:
        """From now on the group's targets follow the Nodes."""
        controller = BalancerController(self.history, self.aws, targets)
        self.neighbours.append(controller)
        return controller

    def keep_size(self, group: Group, taints: Sequence[str] = ()) -> Replacer:
        """From now on the group replaces its members. Their Nodes register with these taints."""

        def join(instance: Instance) -> None:
            if instance.dns_name not in self.stand_ins.kubelets:
                self.node(instance, taints=taints)

        replacer = Replacer(group, lambda: self.instance(new=True), join)
        self.neighbours.append(replacer)
        return replacer
