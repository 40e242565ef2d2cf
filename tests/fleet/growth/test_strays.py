"""Volumes that were on their way to a node when the state was lost, or replaced by a backup."""

from dataclasses import replace

import pytest

from nodemanager.cli.down.without_daemon import Teardown
from nodemanager.fleet.commands import AttachScratchVolume, DeleteVolume, DeleteWithInstance
from nodemanager.fleet.events import Drain, Resume
from nodemanager.model.cloud import LAUNCH_TAG, CloudVolume, VolumeUse
from nodemanager.model.nodes import NodeState
from tests.fleet.growth.scenario import Growing
from tests.support.scenario import DENIED, refused

STAGES = pytest.mark.parametrize("call", [AttachScratchVolume, DeleteWithInstance], ids=["made", "attached"])


def cut_off_before(call, *, has_backup=False):
    world = Growing()
    world.serve("a", scratch=100)
    backup = {name: dict(rows) for name, rows in world.daemon.store.rows.items()}
    world.meddle(call, then=refused(DENIED))
    world.extend("a", 300)
    world.until(lambda: world.sent(call))
    if has_backup:
        world.daemon.store.rows = backup
        world.restart()
    else:
        world.lose_state()
    world.meddle(call)
    assert world.added and not world.state.growths
    return world


def drain_the_unknown_node(world):
    world.run(600)
    (node,) = world.state.nodes.values()
    world.daemon.call(Drain(node.id, force=True))
    world.run(1200)
    assert not world.cloud.running


@STAGES
def test_after_a_lost_state_it_is_deleted_once_its_node_has_ended(call):
    world = cut_off_before(call)
    world.run(1200)
    assert not world.sent(DeleteVolume)
    drain_the_unknown_node(world)
    assert not world.added


def test_it_is_deleted_once_its_node_is_adopted():
    world = cut_off_before(AttachScratchVolume)
    world.run(600)
    (node,) = world.state.nodes.values()
    world.daemon.call(Resume(node.id, force=True))
    world.serve("b", scratch=100)
    world.run(1200)
    assert world.node_of("b").id == node.id and not world.added


def test_it_is_kept_while_an_adopted_node_with_a_job_may_have_lost_it():
    world = cut_off_before(AttachScratchVolume)
    world.run(600)
    (node,) = world.state.nodes.values()
    world.daemon.call(Resume(node.id, force=True))
    world.serve("b", scratch=100)
    world.guest_of("b").failure = "scratch cannot be written"
    world.run(1200)
    assert world.is_running("b") and not world.sent(DeleteVolume)


@pytest.mark.parametrize("is_attached", [False, True], ids=["loose", "on a rescue machine"])
def test_it_is_kept_if_someone_has_taken_off_the_rest_of_its_nodes_scratch(is_attached):
    world = cut_off_before(AttachScratchVolume)
    (machine,) = world.cloud.running.values()
    uses = (VolumeUse("i-rescue", settled=True),) * is_attached
    rescued = CloudVolume("vol-rescued", 101, "gp2", machine.order.tags, not uses, uses=uses)
    world.cloud.loose_volumes[rescued.id] = rescued
    drain_the_unknown_node(world)
    assert not world.sent(DeleteVolume)
    assert down(world).deleted == ()


def test_it_is_kept_if_its_launch_tag_was_removed():
    world = cut_off_before(AttachScratchVolume)
    volume = world.cloud.list_volumes(world.state.setup.settings.cloud.cluster)[-1]
    tags = {key: value for key, value in world.added[0].order.tags.items() if key != LAUNCH_TAG}
    world.cloud.loose_volumes["vol-kept"] = replace(volume, id="vol-kept", tags=tags, available=True, uses=())
    drain_the_unknown_node(world)
    assert "vol-kept" in world.cloud.loose_volumes and not world.added


def test_after_a_restore_a_node_that_has_one_attached_drains_and_its_job_runs_on():
    world = cut_off_before(DeleteWithInstance, has_backup=True)
    world.run(1200)
    assert world.is_running("a") and world.node_of("a").state is NodeState.DRAINING
    world.leaves_nothing()


def test_after_a_restore_one_that_was_never_attached_goes_and_its_node_serves_on():
    world = cut_off_before(AttachScratchVolume, has_backup=True)
    world.run(1200)
    assert world.node_of("a").accepts_work and not world.added


@STAGES
@pytest.mark.parametrize("has_backup", [False, True])
def test_down_deletes_it_once_its_node_has_stopped_itself(call, has_backup):
    world = cut_off_before(call, has_backup=has_backup)
    assert down(world).deleted == ()
    world.cloud.end(next(iter(world.cloud.running)), "Client.InstanceInitiatedShutdown")
    world.meddle(DeleteVolume, then=refused(DENIED))
    world.until(lambda: not world.cloud.running)
    world.run(120)
    assert down(world).deleted and not world.added


def down(world):
    teardown = Teardown(world.cloud, world.state.setup.settings.cloud.cluster, world.state, force=False)
    return teardown.remains(teardown.run(timeout=0), [])
