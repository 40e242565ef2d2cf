from dataclasses import replace

import pytest

from nodemanager.fleet.commands import AttachScratchVolume, CreateVolume, DeleteWithInstance, FindScratchVolume
from nodemanager.fleet.events import SetQuota
from nodemanager.model.cloud import CloudError, Failure
from nodemanager.model.quantities import GIB
from nodemanager.model.quota import Amounts, Quota
from nodemanager.model.settings import Caps
from nodemanager.simulation.daemon import Delivery
from tests.fleet.growth.scenario import ELASTIC, Growing
from tests.support.scenario import DENIED, TIMED_OUT, refused

CALLS = [CreateVolume, FindScratchVolume, AttachScratchVolume, DeleteWithInstance]
FAST = replace(ELASTIC, instance_type=replace(ELASTIC.instance_type, ebs_rate=700 * 2**20))
EBS_QUOTA = CloudError(Failure.QUOTA, "VolumeLimitExceeded", "too many TiB")


def growing(**setup):
    world = Growing([FAST], **setup)
    world.serve("a", scratch=100, role="lab")
    return world


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("fault", ["crash", "lost reply", "late call"])
def test_no_volume_is_made_twice(call, fault):
    world = growing()
    if fault != "crash":
        world.meddle(call, Delivery(there=200 if fault == "late call" else 0, error=TIMED_OUT, heard_after=1))
    world.extend("a", 2000)
    world.until(lambda: world.sent(call))
    if fault == "crash":
        world.restart(down_for=400)
    world.until_grown("a", 2000)
    world.run(400)
    assert len(world.cloud.volumes.created) == len(world.node_of("a").added_volumes) == 3
    world.leaves_nothing()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("down_for", [0, 4000])
def test_a_node_that_dies_at_any_step_leaves_no_volume(call, down_for):
    world = growing()
    world.meddle(call, Delivery(there=30))
    world.extend("a", 2000)
    world.until(lambda: world.sent(call))
    world.cloud.end(world.machine_of("a").id, "Server.SpotInstanceTermination", reclaimed=True)
    world.restart(down_for)
    world.leaves_nothing()


def test_the_sweeper_spares_a_volume_that_is_on_its_way():
    world = growing()
    world.meddle(FindScratchVolume, *[Delivery(there=300)] * 3)
    world.extend("a", 2000)
    world.until_grown("a", 2000)
    assert not world.cloud.volumes.deleted


@pytest.mark.parametrize(
    ("call", "error", "cure"),
    [
        (CreateVolume, DENIED, "iam-policy"),
        (CreateVolume, EBS_QUOTA, "EBS quota"),
        (AttachScratchVolume, DENIED, "iam-policy"),
        (DeleteWithInstance, DENIED, "iam-policy"),
    ],
)
def test_what_the_cloud_refuses_is_taken_back_explained_and_tried_again(call, error, cure):
    world = growing()
    before = world.state.index.usage
    world.meddle(call, Delivery(), then=refused(error))
    world.extend("a", 2000)
    assert cure in world.until_refused("a")
    assert any(cure in warning for _, warning in world.status.role_warnings)
    world.meddle(call, then=refused(error))
    world.until(lambda: world.state.index.usage == before)
    assert not world.added
    world.run(3600)
    assert len(world.said("node.growing")) < 12
    assert len(world.said("request.growth_refused")) == 1
    assert world.is_running("a")
    world.meddle(call)
    world.until_grown("a", 2000)
    assert world.request("a").growth_reason is None
    assert not world.status.role_warnings
    world.leaves_nothing()


def test_fewer_volumes_are_tried_when_the_instance_takes_no_more():
    world = growing()
    has = len(world.cloud.volumes.devices_of(world.machine_of("a").id))
    world.cloud.conditions.most_attachments = lambda instance_type: has + 1
    world.extend("a", 2000)
    world.until_grown("a", 2000)
    assert len(world.added) == 1


@pytest.mark.parametrize(
    ("caps", "quota", "words"),
    [
        (Caps(scratch_bytes=1000 * GIB), None, "max_total_scratch"),
        (Caps(price=0.2), None, "max_total_price"),
        (Caps(), Quota("lab", limit=Amounts(scratch_bytes=1000 * GIB)), "limit"),
        (Caps(scratch_bytes=3000 * GIB), Quota("other", guarantee=Amounts(scratch_bytes=2000 * GIB)), "guarantee"),
    ],
)
def test_no_cap_limit_or_guarantee_is_passed(caps, quota, words):
    world = growing(caps=caps)
    if quota:
        world.daemon.call(SetQuota(quota))
    world.extend("a", 2000)
    assert words in world.until_refused("a")
    world.run(600)
    assert not world.sent(CreateVolume)
    if quota is None:
        world.edit(sizes=[FAST])
        world.until_grown("a", 2000, seconds=60)


def test_volumes_that_the_node_may_have_used_stay_with_it():
    world = growing()
    world.guest_of("a").growth_error = "a disk is not blank"
    world.extend("a", 2000)
    assert "a disk is not blank" in world.until_refused("a")
    world.run(1000)
    assert len(world.added) == len(world.cloud.volumes.created) == 3
    world.guest_of("a").growth_error = None
    world.until_grown("a", 2000, seconds=20)


def test_a_step_of_the_clock_does_not_end_the_wait_for_a_volume():
    world = growing()
    world.cloud.conditions.attach_seconds = 100
    world.extend("a", 2000)
    world.run(20)
    world.daemon.step_clock(86400)
    world.until_grown("a", 2000, seconds=200)
    assert not world.said("request.growth_refused")


def test_a_volume_that_the_cloud_failed_to_make_is_deleted_and_replaced():
    world = growing()
    look = world.cloud.volumes._look

    def with_the_first_failed(volume_id):
        has_failed = volume_id == next(iter(world.cloud.volumes.created))
        return replace(look(volume_id), available=False, failed=True) if has_failed else look(volume_id)

    world.cloud.volumes._look = with_the_first_failed
    world.extend("a", 2000)
    world.until_grown("a", 2000, seconds=300)
    assert next(iter(world.cloud.volumes.created)) in world.cloud.volumes.deleted
    world.leaves_nothing()
