import pytest

from bed.kubernetes.api import Api


@pytest.fixture
def as_function(bed):
    headers = {"Authorization": f"Bearer {bed.control_plane.function_token}"}
    return Api(bed.kubernetes.url, bed.control_plane.certificate, headers)
