import pytest

from bed import GATE, wait


class Pool:
    """A configured address pool, whose members register behind a gate that waits for an address."""

    def __init__(self, bed):
        self._bed = bed
        self._address_tags, self._instance_tags = {"pool": "egress"}, {"role": "egress"}
        pool = {"address_tags": self._address_tags, "instance_tags": self._instance_tags}
        bed.configure(arrival={"address_pools": [pool]})
        self.gate_until("elastic-ip")

    def gate_until(self, *conditions):
        self._bed.configure(arrival={"gates": [{"taint": GATE, "until": conditions}]})

    def address(self, on=None):
        return self._bed.address(on=on, tags=self._address_tags)

    def instance(self, new=True, **options):
        return self._bed.instance(tags=self._instance_tags, new=new, **options)

    def node(self, taints=(GATE,), new=True, **options):
        return self._bed.node(tags=self._instance_tags, taints=taints, new=new, **options)


@pytest.fixture
def pool(bed):
    return Pool(bed)


@pytest.fixture
def looked_again(bed):
    """Waits for two more follow-ups to end, so that one has seen the world as it is now."""

    def looks():
        return [each for each in list(bed.functions.invocations) if each.function == "follow-up"]

    def wait_for_looks():
        wanted = len(looks()) + 2

        def has_looked():
            bed.queue.hurry()
            return sum(each.done.is_set() for each in looks()) >= wanted

        wait(has_looked, "two more follow-ups")

    return wait_for_looks
