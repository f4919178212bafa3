import pytest


@pytest.fixture
def declare(bed):
    """Declares `KEY=VALUE:EFFECT` taints for nodes labelled `pool=gpu`, and no others."""

    def parsed(text, propagation):
        pair, effect = text.split(":")
        key, _, value = pair.partition("=")
        return {"key": key, "value": value, "effect": effect, "propagation": propagation}

    def configure(*always, on_arrival=(), **settings):
        taints = [parsed(text, "always") for text in always]
        taints += [parsed(text, "on-arrival") for text in on_arrival]
        pools = [{"node_labels": {"pool": "gpu"}, "taints": taints}]
        bed.configure(pool_taints={"pools": pools, **settings})

    return configure


@pytest.fixture
def member(bed):
    """Builds a node of that pool."""
    return lambda **options: bed.node(labels={"pool": "gpu"}, **options)
