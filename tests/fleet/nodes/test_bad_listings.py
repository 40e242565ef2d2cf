"""Listings that fail or lie stop nothing and forget nothing."""

from dataclasses import replace

import pytest

from nodemanager.fleet.commands import FindInstance, ListInstances, StartInstances, TerminateInstances
from nodemanager.model.cloud import CloudError, Failure, InstanceState
from nodemanager.simulation.daemon import Delivery
from tests.support.scenario import DENIED, SERVER_ERROR, THROTTLED, Scenario, code_of, refused


def showing(change):
    return Delivery(garble=lambda reply: replace(reply, instances=tuple(change(reply.instances))))


EMPTY = showing(lambda instances: ())
BAD_LISTINGS = {
    "empty": [EMPTY],
    "partial": [showing(lambda instances: instances[:1])],
    "empty every other time": [EMPTY, Delivery()],
    "each instance twice": [showing(lambda instances: instances * 2)],
    "without tags": [showing(lambda instances: (replace(i, tags={}) for i in instances))],
    "out of date": [showing(lambda all_: (replace(i, state=InstanceState.PENDING, address=None) for i in all_))],
    "fails on page 2": [refused(SERVER_ERROR)],
    "a proxy's page": [refused(CloudError(Failure.UNKNOWN, "MalformedReply", "not XML"))],
    "throttled": [refused(THROTTLED)],
    "denied": [refused(DENIED)],
}


def assert_untouched(world, names):
    assert world.is_running(*names), world.story
    assert world.status.usage.nodes == len(world.cloud.machines) == len(names)
    assert all(world.node_of(name).address == world.machine_of(name).address for name in names)
    assert not world.sent(TerminateInstances)


@pytest.mark.parametrize("deliveries", BAD_LISTINGS.values(), ids=BAD_LISTINGS)
def test_bad_listings_stop_and_forget_no_node(deliveries):
    world = Scenario(poll_time=60)
    world.serve_all("ab")
    world.guest_of("b").silent = True  # so that the cloud's word is all there is
    world.meddle(ListInstances, *deliveries * 100)
    world.run(450)
    world.restart()
    world.run(450)
    assert_untouched(world, "ab")


@pytest.mark.parametrize("error", [SERVER_ERROR, THROTTLED, DENIED], ids=code_of)
def test_an_empty_listing_is_not_believed_while_asking_by_id_fails(error):
    world = Scenario(poll_time=60)
    world.serve("a")
    world.guest_of("a").silent = True
    world.meddle(ListInstances, then=EMPTY)
    world.meddle(FindInstance, then=refused(error))
    world.run(1200)
    assert_untouched(world, "a")


def test_a_node_that_still_reports_is_kept_whatever_the_cloud_denies():
    world = Scenario(poll_time=60)
    world.serve("a")
    world.meddle(ListInstances, then=EMPTY)
    world.meddle(FindInstance, then=EMPTY)
    world.run(1200)
    assert_untouched(world, "a")


def test_a_node_that_was_given_up_and_is_listed_again_is_counted_and_not_stopped():
    world = Scenario(poll_time=60)
    node = world.serve("a")
    world.guest_of("a").silent = True
    world.meddle(ListInstances, then=EMPTY)
    world.meddle(FindInstance, then=EMPTY)
    world.until(lambda: world.request("a").state == "ended")
    world.meddle(ListInstances)
    world.run(1200)
    assert list(world.cloud.running) == [node.instance_id]
    assert world.status.usage.nodes == 1


def test_an_empty_listing_does_not_confirm_a_termination():
    world = Scenario(poll_time=60)
    world.serve("a")
    world.meddle(TerminateInstances, then=refused(SERVER_ERROR))
    world.meddle(ListInstances, then=EMPTY)
    world.release("a")
    world.run(1200)
    assert world.status.usage.nodes == len(world.cloud.running) == 1
    world.meddle(TerminateInstances)
    world.wind_down()


def test_status_shows_a_stale_listing_until_one_succeeds():
    world = Scenario()
    world.meddle(ListInstances, then=refused(DENIED))
    world.run(60)
    assert "UnauthorizedOperation" in world.status.problems[0]
    world.meddle(ListInstances)
    world.run(11)
    assert not world.status.problems


def test_a_node_whose_launch_was_long_delayed_is_not_written_off_before_it_is_listed():
    world = Scenario(orphan_timeout=200, boot_timeout=300)
    world.meddle(StartInstances, then=refused(THROTTLED))
    world.submit("a")
    world.run(600)  # past the time at which a node that had started at once would stop itself
    world.cloud.conditions.listing_delay = lambda: 200.0
    world.meddle(StartInstances)
    world.until(lambda: world.node_of("a").instance_id)
    world.restart()
    assert world.node_of("a").orphaned_at
    world.run(400)
    assert_untouched(world, ["a"])
