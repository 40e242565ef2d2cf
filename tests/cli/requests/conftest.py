import pytest

from nodemanager.config.load import read_config
from nodemanager.daemon.local import running_locally
from tests.cli.running import SIZES


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """The address of a real daemon on the embedded cloud."""
    path = tmp_path_factory.mktemp("config") / "local.ini"
    path.write_text(SIZES)
    with running_locally(read_config(path), port=0) as running:
        yield running.daemon.url
