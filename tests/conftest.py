import os

import pytest

os.environ.update(AWS_ACCESS_KEY_ID="testing", AWS_SECRET_ACCESS_KEY="testing", AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture
def cloud():
    """A fresh embedded cloud."""
    from nodemanager.embedded.server import EmbeddedCloud  # moto is slow to import, and most tests need none

    with EmbeddedCloud() as embedded:
        yield embedded
