from dataclasses import replace

import pytest

from nodemanager.fleet.events import Refusal
from nodemanager.model.cloud import CloudError, Failure
from nodemanager.model.leases import ResourceUse
from nodemanager.model.quantities import GIB
from nodemanager.model.settings import Caps
from tests.fleet.growth.scenario import ELASTIC, Growing
from tests.support.scenario import refusal_of
from tests.support.sizes import SMALL


def test_it_stays_ahead_of_a_fast_writer_when_volumes_take_a_minute():
    world = Growing()
    world.cloud.conditions.attach_seconds = 50
    world.serve("a", scratch=100, max_scratch_bytes=4096 * GIB)
    world.write("a", 3600, mib_per_second=600)
    assert not world.said("request.filling")
    world.write("a", 4096, mib_per_second=600)
    assert len(world.said("request.filling")) == 1
    assert len(world.said("node.grown")) <= 12
    assert sum(volume.order.size_gib for volume in world.added) < 4096


@pytest.mark.parametrize("attachments", [3, 5, 8])
def test_few_attachments_still_reach_the_maximum(attachments):
    machine = replace(ELASTIC.instance_type, max_attachments=attachments)
    world = Growing([replace(ELASTIC, instance_type=machine)])
    world.serve("a", scratch=50, max_scratch_bytes=4000 * GIB)
    while world.scratch_of("a") < 4000:
        has = world.scratch_of("a")
        world.use("a", has)
        world.until(lambda has=has: world.scratch_of("a") > has, 100)
    assert len(world.cloud.volumes.devices_of(world.machine_of("a").id)) < attachments


def test_nothing_grows_unasked_or_unneeded():
    world = Growing()
    world.serve("full", scratch=100)
    world.serve("quiet", scratch=100, max_scratch_bytes=1000 * GIB)
    world.use("full", 100)
    world.write("quiet", 50, mib_per_second=100)
    world.run(600)
    assert (world.scratch_of("full"), world.scratch_of("quiet"), world.added) == (100, 100, [])
    assert len(world.said("request.filling")) == 1


def test_its_last_message_tells_what_it_grew_to_from_what_was_asked_for():
    world = Growing()
    world.serve("a", scratch=100, max_scratch_bytes=120 * GIB)
    world.use("a", 95)
    world.until_grown("a", 120)
    world.release("a")
    assert "95 GiB of scratch (100 GiB asked for, grown to 120 GiB)" in world.said("request.ended")[0]


def test_a_request_with_only_a_maximum_starts_with_some_scratch():
    world = Growing()
    assert world.serve("a", max_scratch_bytes=1000 * GIB).shape.volumes
    assert world.submit("a", max_scratch_bytes=1000 * GIB) == set()
    world.write("a", 50, mib_per_second=100)


def test_it_goes_only_on_a_size_that_can_grow_that_far():
    world = Growing([SMALL, replace(ELASTIC, instance_price=1.0)])
    world.serve("plain", cores=1, scratch=10)
    assert world.serve("a", cores=1, scratch=10, max_scratch_bytes=1000 * GIB).shape.size == "elastic"
    refusal, message = refusal_of(lambda: world.submit("b", scratch=10, max_scratch_bytes=5000 * GIB))
    assert refusal is Refusal.NEVER_FITS
    assert "max_scratch" in message


def test_neighbours_can_all_reach_their_maximums():
    world = Growing([replace(ELASTIC, scratch_bytes=500 * GIB)])
    world.serve_all("abc", cores=1, scratch=50, max_scratch_bytes=2000 * GIB)
    world.serve("d", cores=1, scratch=200)
    for name in "abc":
        world.extend(name, 2000)
    for name in "abc":
        world.until_grown(name, 2000)
    assert len(world.cloud.running) == 2


def test_it_does_not_begin_on_a_node_that_can_not_grow():
    world = Growing([replace(ELASTIC, scratch_bytes=500 * GIB)])
    world.make_boots(has_agent=False)
    old = world.serve("plain", scratch=10)
    world.make_boots()
    assert world.serve("a", scratch=10, max_scratch_bytes=100 * GIB).id != old.id


def test_under_a_cap_it_takes_smaller_steps_and_then_warns():
    world = Growing(caps=Caps(scratch_bytes=1200 * GIB))
    world.serve("a", scratch=1000, max_scratch_bytes=1500 * GIB)
    world.write("a", 1100, mib_per_second=200)
    world.use("a", world.scratch_of("a"))
    assert "max_total_scratch" in world.until_refused("a")
    world.until(lambda: world.said("request.filling"))
    world.use("a", 0)
    world.until(lambda: world.request("a").growth_reason is None and world.request("a").wanted_scratch_bytes is None)


def test_a_last_sliver_that_a_neighbour_has_taken_is_no_refusal():
    world = Growing()
    node = world.serve("a", scratch=3000, max_scratch_bytes=4096 * GIB)
    assert world.serve("b").id == node.id
    world.use("b", 0.1)
    world.use("a", 3000)
    world.until(lambda: world.scratch_of("a") > 4095)
    world.use("a", 4000)
    world.run(60)
    assert world.request("a").wanted_scratch_bytes is None
    assert not world.said("request.growth_refused")
    assert world.said("request.filling")


@pytest.mark.parametrize("asker", ["a", "b"])
@pytest.mark.parametrize("by_the_cloud", [False, True])
def test_a_refused_extension_neither_starves_a_filling_job_nor_is_bought_in_part(asker, by_the_cloud):
    world = Growing(
        [replace(ELASTIC, scratch_bytes=110 * GIB)], caps=Caps() if by_the_cloud else Caps(scratch_bytes=1500 * GIB)
    )
    quota = CloudError(Failure.QUOTA, "VolumeLimitExceeded", "too many TiB")
    world.cloud.conditions.create_refusal = lambda order: quota if order.size_gib > 300 else None
    node = world.serve("a", scratch=100, max_scratch_bytes=300 * GIB)
    assert world.serve("b", scratch=10).id == node.id
    world.extend(asker, 3500)
    world.until_refused(asker)
    world.run(3000)
    world.write("a", 300, mib_per_second=200)
    assert sum(volume.order.size_gib for volume in world.added) < 250


def test_a_maximum_given_to_a_request_with_no_scratch_brings_it_some():
    world = Growing()
    world.serve("a")
    world.extend("a", most=500)
    world.until(lambda: world.scratch_of("a") >= 10, 60)


def test_it_grows_on_a_node_that_can_not_measure_each_request(monkeypatch):
    monkeypatch.setattr("nodemanager.simulation.guest.ResourceUse", lambda *figures: ResourceUse())
    world = Growing()
    world.make_boots(capabilities=frozenset({"leases", "growth"}))
    world.serve("a", scratch=100, max_scratch_bytes=500 * GIB)
    world.write("a", 400, mib_per_second=200)


def test_a_job_that_starts_tiny_and_writes_fast_outlasts_its_first_growth():
    world = Growing()
    world.cloud.conditions.attach_seconds = 15
    world.serve("a", scratch=1, max_scratch_bytes=200 * GIB)
    world.write("a", 190, 120)
    assert world.scratch_of("a") >= 190
