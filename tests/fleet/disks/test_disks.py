"""Imported volumes and snapshots, from the import to the node's end."""

from dataclasses import replace

import pytest

from nodemanager.fleet.commands import AttachVolume, DetachVolume
from nodemanager.fleet.events import Down, Drain, ForgetDisk, ImportDisk, Refusal, Resume
from nodemanager.model.cloud import LAUNCH_TAG, OWNER_TAG
from nodemanager.model.disks import Import
from nodemanager.model.settings import Caps
from nodemanager.model.volumes import Profile
from nodemanager.simulation.daemon import Delivery
from tests.fleet.disks.scenario import DATA, FAST, Disks
from tests.support.scenario import DENIED, NO_CAPACITY, SUBNETS, TIMED_OUT, job, refusal_of, refused
from tests.support.simulated import OUTSIDE_INSTANCE, attach_outside
from tests.support.sizes import BIG, SMALL


@pytest.mark.parametrize("subnets", [SUBNETS[:2], ()])
def test_a_volume_pins_the_zone_and_its_request_is_ready_only_once_it_is_mounted(subnets):
    fleet = Disks(subnets=subnets)
    volume_id = fleet.volume(mount_point="/data")
    fleet.submit("a", disks=DATA)
    fleet.until(lambda: fleet.stage() == "attached")
    assert (fleet.node_of("a").state, fleet.request("a").state) == ("ready", "placed")
    fleet.until_ready("a", seconds=20)
    assert (fleet.node_of("a").zone, fleet.request("a").disk_paths) == ("zone-b", (("data", "/data"),))
    fleet.end_well(volume_id)
    assert fleet.sent(DetachVolume)


def test_a_node_with_a_copy_of_a_forgotten_disk_never_serves_again():
    fleet = Disks(idle_timeout=600)
    fleet.bring(fleet.volumes.add_snapshot())
    node = fleet.serve("a", disks=DATA)
    fleet.release("a")
    fleet.restart()
    fleet.daemon.call(ForgetDisk("data"))
    assert refusal_of(lambda: fleet.daemon.call(Resume(node.id)))[0] is Refusal.CONFLICT


def test_a_node_that_has_let_go_of_its_sizes_volume_is_not_resumed():
    fleet = Disks(sizes=(replace(SMALL, disks=DATA),))
    fleet.volume()
    node = fleet.serve("a")
    fleet.release("a")
    fleet.daemon.call(Drain(node.id))
    assert "let go of its disk data" in refusal_of(lambda: fleet.daemon.call(Resume(node.id)))[1]


def test_one_team_cannot_supply_a_disk_that_the_config_names():
    fleet = Disks(sizes=(replace(SMALL, disks=DATA),))
    snapshot = fleet.cloud.find_snapshot(fleet.volumes.add_snapshot())
    event = ImportDisk(Import("data", None, snapshot.id, "b", shared_with=("%",)), snapshot, roles=("b",))
    assert refusal_of(lambda: fleet.daemon.call(event))[0] is Refusal.FORBIDDEN


def test_requests_that_come_together_get_one_node_that_holds_them_all():
    fleet = Disks()
    fleet.volume()
    fleet.serve_all(["a", "b", "c"], disks=DATA)
    assert fleet.running_sizes == [BIG.id]


def test_a_running_node_in_the_right_zone_is_given_the_volume():
    fleet = Disks()
    fleet.volume(zone="zone-a")
    node = fleet.serve("plain", 1)
    assert fleet.serve("a", 1, disks=DATA).id == node.id
    fleet.release("a")
    fleet.until(lambda: fleet.stage() is None, 60)
    assert fleet.is_running("plain")


def test_with_no_capacity_in_the_volumes_zone_another_size_is_used_there():
    fleet = Disks()
    fleet.volume()
    fleet.refuse(NO_CAPACITY, lambda order, zone: order.shape.size == SMALL.id and zone == "zone-b")
    node = fleet.serve("a", disks=DATA)
    assert (node.shape.size, node.zone) == (BIG.id, "zone-b")


@pytest.mark.parametrize("stage", ["reserved", "attaching", "attached", "unmounting", "detaching"])
@pytest.mark.parametrize("down_for", [0, 900])
def test_a_crash_at_any_stage_recovers(stage, down_for):
    fleet = Disks()
    volume_id = fleet.volume()
    fleet.submit("a", disks=DATA, time_limit=30)
    fleet.until(lambda: fleet.stage() == stage)
    fleet.run(1)
    fleet.restart(down_for)
    fleet.until(lambda: fleet.request("a").state == "ended")
    assert "time limit" in fleet.reason("a")
    fleet.serve("b", disks=DATA)
    fleet.end_well(volume_id)


def test_lost_replies_change_nothing():
    fleet = Disks()
    volume_id = fleet.volume()
    for kind in (AttachVolume, DetachVolume):
        fleet.meddle(kind, refused(TIMED_OUT), Delivery(error=TIMED_OUT))
    fleet.serve("a", disks=DATA)
    fleet.end_well(volume_id)
    assert len(fleet.cloud.machines) == 1


def test_a_volume_taken_since_its_import_is_waited_for_without_paying_for_nodes():
    fleet = Disks()
    attach_outside(fleet.volumes, fleet.volume())
    fleet.submit("a", disks=DATA)
    fleet.run(3600)
    assert f"is attached to {OUTSIDE_INSTANCE}" in fleet.reason("a")
    assert (len(fleet.cloud.machines), len(fleet.cloud.running), fleet.sent(DetachVolume)) == (1, 0, [])
    fleet.volumes.release(OUTSIDE_INSTANCE)
    fleet.until_ready("a", seconds=150)


def test_a_refused_attach_is_tried_ever_less_often():
    fleet = Disks()
    fleet.volume()
    fleet.meddle(AttachVolume, then=refused(DENIED))
    fleet.submit("a", disks=DATA)
    fleet.run(6 * 3600)
    assert "UnauthorizedOperation" in fleet.reason("a") and "iam-policy --disk vol-" in fleet.reason("a")
    assert len(fleet.cloud.machines) <= 9
    assert (fleet.status.warnings, [role for role, _ in fleet.status.role_warnings]) == ((), ["*"])


def test_a_disk_that_cannot_be_mounted_ends_its_request_with_the_cause():
    fleet = Disks()
    volume_id = fleet.volume()
    fleet.make_boots(unmountable={"data": "it has no filesystem"})
    fleet.submit("a", disks=DATA)
    fleet.until(lambda: fleet.request("a").state == "ended", 200)
    assert "could not mount disk data: it has no filesystem" in fleet.reason("a")
    fleet.end_well(volume_id)


def test_a_volume_that_stays_mounted_is_freed_by_its_nodes_end_and_not_before_its_jobs():
    fleet = Disks()
    volume_id = fleet.volume()
    fleet.make_boots(busy={"data"})
    fleet.serve("a", 1, disks=DATA)
    fleet.serve("other", 1)
    fleet.release("a")
    fleet.submit("b", 1, disks=DATA)
    fleet.run(1000)
    assert (fleet.is_running("other"), fleet.request("b").state, fleet.sent(DetachVolume)) == (True, "waiting", [])
    fleet.release("other")
    fleet.until_ready("b", seconds=200)
    fleet.end_well(volume_id)


def test_down_by_force_and_the_sweeper_leave_an_import_even_if_it_gains_our_tags():
    fleet = Disks()
    volume_id = fleet.volume()
    fleet.serve("a", disks=DATA)
    tags = fleet.machine_of("a").order.tags
    assert {OWNER_TAG, LAUNCH_TAG} <= set(tags)
    fleet.volumes.loose[volume_id] = replace(fleet.volumes.loose[volume_id], tags=tags)
    fleet.daemon.call(Down(force=True))
    fleet.run(1000)
    fleet.end_well(volume_id)


def test_each_node_gets_a_copy_of_a_snapshot_which_counts_in_its_price_and_ends_with_it():
    fleet = Disks(sizes=(SMALL,))
    fleet.bring(fleet.volumes.add_snapshot(730), profile="fast")
    plain = fleet.serve("plain", 1)
    fleet.serve_all(["a", "b"], disks=DATA)
    assert len({plain.id, fleet.node_of("a").id, fleet.node_of("b").id}) == 3
    assert fleet.node_of("a").shape.price - plain.shape.price == pytest.approx(0.08 + 375 * 0.04 / 730)
    fleet.wind_down()
    assert not list(fleet.volumes.all())


def test_a_deleted_snapshot_holds_up_only_those_who_ask_for_it():
    fleet = Disks(sizes=(SMALL,))
    snapshot_id = fleet.bring(fleet.volumes.add_snapshot())
    del fleet.volumes.snapshots[snapshot_id]
    fleet.submit("a", disks=DATA)
    fleet.run(1000)
    assert snapshot_id in fleet.reason("a")
    fleet.submit("plain")
    fleet.until_ready("plain", seconds=75)


def test_a_sizes_disks_are_on_each_of_its_nodes_for_the_roles_that_may_use_them():
    fleet = Disks(sizes=(replace(SMALL, disks=("data", "refs")),))
    fleet.submit_all([job(name, role="lab/x") for name in "ab"])
    fleet.run(30)
    assert "has not been imported" in fleet.reason("a")
    volume_id = fleet.volume(role="lab")
    fleet.bring(fleet.volumes.add_snapshot(), "refs", shared_with=("%",))
    fleet.until_ready("a")
    assert dict(fleet.request("a").disk_paths) == {"data": "/disks/data", "refs": "/disks/refs"}
    assert "disk data is in use" in fleet.reason("b")
    assert "not shared with role other" in refusal_of(lambda: fleet.submit("c", role="other"))[1]
    fleet.release("a")
    fleet.until_ready("b", seconds=20)
    fleet.end_well(volume_id)
    assert fleet.sent(DetachVolume)


def test_another_teams_disk_is_as_if_it_did_not_exist():
    fleet = Disks()
    before = refusal_of(lambda: fleet.submit("a", role="other", disks=DATA))
    fleet.volume(role="lab", shared_with=("friend",))
    assert refusal_of(lambda: fleet.submit("a", role="other", disks=DATA)) == before
    fleet.serve("a", role="friend", disks=DATA)


def test_disks_that_no_one_node_can_have_are_refused():
    fleet = Disks()
    fleet.volume("one", "zone-a")
    fleet.volume("two", "zone-b")
    fleet.volume("under", "zone-a", mount_point="/disks/one/under")
    assert "is in zone-a and disk two in zone-b" in refusal_of(lambda: fleet.submit("a", disks=("one", "two")))[1]
    assert "under /disks/one" in refusal_of(lambda: fleet.submit("a", disks=("one", "under")))[1]


@pytest.mark.parametrize(
    ("volume", "spec", "refusal", "cause"),
    [
        ({"profile": FAST}, {}, Refusal.INVALID, "volume_type is gp3, not gp2"),
        (
            {"profile": replace(FAST, throughput=125)},
            {"profile": "fast"},
            Refusal.INVALID,
            "throughput is 125, not 500",
        ),
        ({"profile": Profile(encrypted=False)}, {}, Refusal.INVALID, "encrypted is false, not true"),
        ({}, {"profile": "slow"}, Refusal.INVALID, "no profile named slow"),
        ({}, {"mount_point": "/scratch/data"}, Refusal.INVALID, "overlaps /scratch"),
        ({"zone": "zone-c"}, {}, Refusal.NEVER_FITS, "has no subnet"),
        ({"tags": {OWNER_TAG: "anyone"}}, {}, Refusal.CONFLICT, "tagged as scratch"),
    ],
)
def test_an_import_is_held_to_its_profile_and_to_the_config(volume, spec, refusal, cause):
    fleet = Disks()
    got, message = refusal_of(lambda: fleet.bring(fleet.volumes.add(**volume), **spec))
    assert (got, cause in message, len(fleet.state.disks)) == (refusal, True, 0), message


def test_a_disk_is_forgotten_only_when_nothing_uses_it_and_its_volume_stays():
    fleet = Disks()
    volume_id = fleet.volume()
    assert "already imported" in refusal_of(lambda: fleet.bring(volume_id, "twin"))[1]
    fleet.serve("a", disks=DATA)
    assert "1 open request" in refusal_of(lambda: fleet.daemon.call(ForgetDisk("data")))[1]
    fleet.release("a")
    assert "still has disk" in refusal_of(lambda: fleet.daemon.call(ForgetDisk("data")))[1]
    fleet.run(40)
    fleet.daemon.call(ForgetDisk("data"))
    fleet.end_well(volume_id)


@pytest.mark.parametrize("crash", [False, True])
def test_a_detach_that_arrives_late_does_not_find_the_volume_mounted_again(crash):
    fleet = Disks(sizes=(SMALL,), caps=Caps(nodes=1))
    volume_id = fleet.volume(zone="zone-a")
    fleet.serve("keeps-the-node", 1)
    fleet.serve("a", 1, disks=DATA)
    fleet.meddle(DetachVolume, Delivery(there=100) if crash else Delivery(there=100, error=TIMED_OUT, heard_after=1))
    fleet.release("a")
    fleet.until(lambda: fleet.sent(DetachVolume))
    if crash:
        fleet.restart()
    fleet.until(lambda: fleet.stage() is None)
    fleet.restart()
    fleet.serve("b", 1, disks=DATA)
    fleet.run(100)
    assert not fleet.volumes.detached_while_mounted
    fleet.end_well(volume_id)


def test_an_attach_that_arrives_after_it_was_given_up_does_not_keep_the_volume_for_ever():
    fleet = Disks(sizes=(replace(SMALL, min_nodes=1),))
    volume_id = fleet.volume(zone="zone-a")
    fleet.run(100)
    fleet.meddle(AttachVolume, Delivery(there=60, error=TIMED_OUT, heard_after=1), then=refused(TIMED_OUT))
    fleet.submit("a", disks=DATA)
    fleet.until(lambda: fleet.sent(AttachVolume))
    fleet.release("a")
    fleet.until(lambda: not fleet.cloud.find_volume(volume_id).available)
    assert fleet.stage() is None
    fleet.until(lambda: fleet.cloud.find_volume(volume_id).available, 600)
