"""Proxies and kubeconfigs work as they do for kubectl."""

import base64
import json

import pytest

from bed import events, wait
from bed.tunnel import Tunnel


@pytest.fixture
def proxy(bed):
    with Tunnel(bed.kubernetes.server.port) as tunnel:
        yield tunnel


@pytest.fixture
def kubeconfig(bed):
    """Gives the functions a kubeconfig with other fields for the cluster, or another user."""

    def write(cluster=None, user=None):
        config = json.loads(bed.kubernetes.kubeconfig.read_text())
        config["clusters"][0]["cluster"] |= cluster or {}
        config["users"][0]["user"] = user or config["users"][0]["user"]
        file = bed.folder / "edited.kubeconfig"
        file.write_text(json.dumps(config))
        bed.functions.environment["KUBECONFIG"] = str(file)

    return write


def marks(bed):
    node = bed.node()
    bed.queue.pause()
    bed.send(events.spot_warning(node))
    return node.cordoned


@pytest.mark.parametrize(
    ("variable", "form"),
    [("HTTPS_PROXY", "http://{}"), ("https_proxy", "{}"), ("HTTPS_PROXY", "http://{}/")],
)
def test_a_drain_goes_through_the_proxy_of_the_environment(bed, proxy, variable, form):
    bed.sign_in_through_eks()
    # The trailing comma is as people write it.
    bed.functions.environment |= {variable: form.format(proxy.address), "NO_PROXY": ".internal,"}
    node = bed.node()
    pod = bed.pod(node)

    bed.send(events.spot_warning(node))

    wait(lambda: pod.gone)
    assert any(bed.kubernetes.url.removeprefix("https://") in each for each in proxy.requests)


@pytest.mark.parametrize("exempt", ["127.0.0.1", "example.com, 127.0.0.0/8", "*"])
def test_no_proxy_exempts_the_cluster(bed, proxy, exempt):
    bed.functions.environment |= {"HTTPS_PROXY": f"http://{proxy.address}", "NO_PROXY": exempt}

    assert marks(bed)
    assert not proxy.requests


def test_a_kubeconfigs_proxy_url_goes_before_the_environment(bed, proxy, kubeconfig):
    kubeconfig(cluster={"proxy-url": f"http://ops:p%40ss@{proxy.address}"})
    bed.functions.environment["NO_PROXY"] = "*"

    assert marks(bed)
    assert base64.b64encode(b"ops:p@ss").decode() in proxy.requests[0]


def test_a_token_file_may_end_in_a_newline(bed, kubeconfig):
    (bed.folder / "token").write_text(f"{bed.control_plane.function_token}\r\n")
    kubeconfig(user={"tokenFile": "token"})

    assert marks(bed)


def test_a_missing_file_in_kubeconfigs_list_is_passed_over(bed):
    missing = bed.folder / "missing"
    bed.functions.environment["KUBECONFIG"] = f"{missing}::{bed.kubernetes.kubeconfig}"
    assert marks(bed)
    assert bed.usher("status").returncode == 0

    bed.functions.environment["KUBECONFIG"] = str(missing)
    refused = bed.usher("status")

    assert (refused.returncode, str(missing) in refused.stderr) == (3, True)
