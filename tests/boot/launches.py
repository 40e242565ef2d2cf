"""Shapes and user data, made by the product's own code."""

from nodemanager.boot.user_data import write_user_data
from nodemanager.model.machines import InstanceStorage, InstanceType
from nodemanager.model.quantities import GIB
from nodemanager.model.settings import ApiSettings, DaemonSettings, ScratchSettings, Settings
from nodemanager.model.shaping import shape_of
from nodemanager.model.sizes import Size

GB = 10**9
TOKEN = "the-launch-token"


def shape_with(scratch_gib, storage=InstanceStorage(), **size):  # noqa: B008 (frozen)
    machine = InstanceType("m5d.large", 2, 8 * GIB, storage=storage)
    return shape_of(Size("test", machine, 2, 7 * GIB, 0.1, scratch_gib * GIB, **size))


def settings_with(node_url=None, node_ca=None, boot_timeout=240, **scratch):
    api = ApiSettings(node_url=node_url, node_ca=node_ca)
    return Settings(DaemonSettings(boot_timeout=boot_timeout), api, scratch=ScratchSettings(**scratch))


def user_data(shape, **settings):
    return write_user_data(shape, settings_with(**settings), TOKEN)


def disks_for(guest, shape):
    """The disks that EC2 would give this shape, on an image that shows no mapping names."""
    storage = [guest.new_disk(shape.storage.disk_bytes, "storage") for _ in range(shape.storage.count)]
    return [*storage, *(guest.new_disk(volume.size_gib * GIB) for volume in shape.volumes)]
