import pytest

from tests.api.client import Api, Overlay, serving
from tests.support.running_fleet import running_fleet


@pytest.fixture
def running(tmp_path):
    with running_fleet(tmp_path) as running:
        yield running


@pytest.fixture
def api(running):
    with serving(fleet := Overlay(running.fleet)) as server:
        yield Api(server, fleet)


@pytest.fixture(scope="module")
def idle_fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("idle")) as running:
        yield running.fleet


@pytest.fixture(scope="module")
def _shared_api(idle_fleet):
    with serving(fleet := Overlay(idle_fleet)) as server:
        yield Api(server, fleet)


@pytest.fixture
def idle_api(_shared_api):
    """Quicker than `api`, for tests that leave the fleet empty."""
    _shared_api.fleet.reset()
    return _shared_api
