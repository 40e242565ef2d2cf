import pytest

from tests.support.botocore_models import models_read_once  # noqa: F401 - a fixture
from tests.support.daemon_process import DaemonProcess
from tests.support.faulty_cloud import FaultyNodes


@pytest.fixture
def nodes(cloud):
    with FaultyNodes(cloud, boot_seconds=0.1) as simulated:
        yield simulated


@pytest.fixture
def daemon(tmp_path, cloud):
    """Configured, but not started."""
    with DaemonProcess(tmp_path, cloud, forked=True) as process:
        yield process
