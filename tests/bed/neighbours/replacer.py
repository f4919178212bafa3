"""The part of Auto Scaling that keeps a group at its size, from its warm pool if it has one."""

from collections.abc import Callable

from bed.aws.groups import Group
from bed.aws.instance import Instance
from bed.neighbours.loop import Loop

PERIOD = 0.25


class Replacer(Loop):
    """It terminates a member that has been stopped, and replaces each one that leaves."""

    def __init__(
        self, group: Group, launch: Callable[[], Instance], joined: Callable[[Instance], object]
    ) -> None:
        # The instances that it has put in service, oldest first.
        self.replacements: list[Instance] = []
        self._group, self._launch, self._joined = group, launch, joined
        self._size = len(self._counted())
        super().__init__(PERIOD)

    def reconcile(self) -> None:
        with self._group.world.lock:
            for instance in self._counted():
                if instance.state not in ("pending", "running"):
                    self._retire(instance)
            added = [self._add() for _ in range(self._size - len(self._counted()))]
        for instance in added:
            self._joined(instance)
            self.replacements.append(instance)

    def _counted(self) -> list[Instance]:
        members = list(self._group.members.items())
        return [each for each, state in members if state.startswith(("InService", "Pending"))]

    def _retire(self, instance: Instance) -> None:
        if hook := self._group.first_hook("terminate"):
            hook.begin(instance)
        else:
            self._group.terminate(instance)

    def _add(self) -> Instance:
        group = self._group
        warm = next(iter(group.warm_pool), None)
        instance = warm or self._launch()
        instance.start()
        group.add(instance)
        if hook := group.first_hook("launch"):
            hook.begin(instance, origin="WarmPool" if warm else "EC2")
        return instance
