"""Holds the simulator's cloud and the EC2 driver, on the embedded cloud, to one behaviour."""

from dataclasses import replace

import pytest

from nodemanager.cloud.ec2.cloud import Ec2Cloud
from nodemanager.cloud.memory import MemoryCloud
from nodemanager.embedded.faults import Fill, launch_of
from nodemanager.model.cloud import CLUSTER_TAG, CloudError, CloudVolume, Failure, InstanceState, Subnet
from tests.cloud.ec2_orders import ORDER, session_for

NO_SUCH_INSTANCE = "i-0123456789abcdef0"
SPOT = replace(ORDER.shape, preemptible=True)
SUBNETS = (Subnet("subnet-a1", "us-east-1a"), Subnet("subnet-a2", "us-east-1a"), Subnet("subnet-b", "us-east-1b"))


class InMemory:
    """`cloud` is under test. The methods do to it what its interface can't."""

    def __init__(self):
        self.cloud = MemoryCloud(lambda: 0.0, SUBNETS)

    def running(self):
        return set(self.cloud.running)

    def fill_only(self, most):
        self.cloud.conditions.most_per_call = most

    def run_out(self, empty_zone):
        error = CloudError(Failure.CAPACITY, "InsufficientInstanceCapacity", "none left")
        self.cloud.conditions.refusal = lambda order, zone: error if zone == empty_zone else None

    def end(self, instance_id, code):
        self.cloud.end(instance_id, code, reclaimed=code == "Server.SpotInstanceTermination")

    def write_console(self, instance_id, text):
        self.cloud.machines[instance_id].console += text

    def add_volume(self, cluster):
        self.cloud.loose_volumes[cluster] = CloudVolume(cluster, 5, "gp3", {CLUSTER_TAG: cluster}, True)
        return cluster


class OnTheWire:
    def __init__(self, embedded):
        embedded.add_image(image_id=ORDER.image.id)
        for subnet in SUBNETS:
            embedded.add_subnet(subnet.zone, subnet.id)
        self.embedded = embedded
        self.cloud = Ec2Cloud(session_for(embedded.endpoint_url))
        self.end, self.write_console = embedded.end, embedded.write_console

    def running(self):
        return {machine.instance_id for machine in self.embedded.running()}

    def fill_only(self, most):
        self.embedded.inject("RunInstances", Fill(most))

    def run_out(self, empty_zone):
        self.embedded.inject("RunInstances", Fill(0), when=launch_of(zone=empty_zone))

    def add_volume(self, cluster):
        tags = [{"ResourceType": "volume", "Tags": [{"Key": CLUSTER_TAG, "Value": cluster}]}]
        return self.embedded.client().create_volume(
            AvailabilityZone="us-east-1a", Size=5, VolumeType="gp3", TagSpecifications=tags
        )["VolumeId"]


@pytest.fixture(params=["memory", pytest.param("ec2", marks=pytest.mark.slow)])
def rig(request):
    return InMemory() if request.param == "memory" else OnTheWire(request.getfixturevalue("cloud"))


def order(token="first", **changes):
    return replace(ORDER, **{"client_token": token, "subnet_id": "subnet-a1", **changes})


def launch(rig, token="first", **changes):
    return [instance.id for instance in rig.cloud.launch(order(token, **changes))]


def error_of(call, *arguments, **keywords):
    with pytest.raises(CloudError) as raised:
        call(*arguments, **keywords)
    return raised.value.failure, raised.value.code


def test_a_launch_is_described_alike_in_its_reply_a_listing_and_by_id(rig):
    (launched,) = rig.cloud.launch(order(subnet_id="subnet-b", shape=SPOT))
    (listed,) = rig.cloud.list_instances("lab")
    assert rig.cloud.find_instance(launched.id) == listed == replace(launched, state=InstanceState.RUNNING)
    assert (listed.instance_type, listed.image_id, listed.zone) == ("m4.large", ORDER.image.id, "us-east-1b")
    assert (listed.tags, listed.preemptible, listed.reclaimed, listed.state_reason) == (ORDER.tags, True, False, None)


def test_a_token_launches_once_even_after_its_instances_have_ended(rig):
    ids = launch(rig, count=2)
    assert launch(rig, count=2) == ids
    assert len(rig.running()) == 2
    rig.cloud.terminate(ids)
    assert launch(rig, count=2) == ids
    assert rig.running() == set()


@pytest.mark.parametrize("change", [{"count": 2}, {"subnet_id": "subnet-a2"}, {"user_data": b"other"}])
def test_a_token_is_refused_for_another_launch_in_its_zone(rig, change):
    ids = launch(rig)
    assert error_of(launch, rig, **change) == (Failure.UNKNOWN, "IdempotentParameterMismatch")
    assert rig.running() == set(ids)


def test_a_token_means_nothing_in_another_zone(rig):
    assert launch(rig) != launch(rig, subnet_id="subnet-b")
    assert len(rig.running()) == 2


def test_repeating_a_partly_filled_batch_adds_nothing(rig):
    rig.fill_only(2)
    assert launch(rig, count=5) == launch(rig, count=5)
    assert len(rig.running()) == 2


def test_a_zone_without_capacity_refuses_only_what_is_new_there(rig):
    ids = launch(rig)
    rig.run_out("us-east-1a")
    assert error_of(launch, rig, "second") == (Failure.CAPACITY, "InsufficientInstanceCapacity")
    assert launch(rig) == ids
    assert {*ids, *launch(rig, "third", subnet_id="subnet-b")} == rig.running()


def test_an_unknown_subnet_is_a_definite_refusal(rig):
    assert error_of(launch, rig, subnet_id="subnet-0bad") == (Failure.NOT_FOUND, "InvalidSubnetID.NotFound")
    assert rig.running() == set()


def test_a_listing_has_its_own_cluster_in_every_state(rig):
    ended, alive = launch(rig, count=2)
    launch(rig, "other", tags={CLUSTER_TAG: "lab-2"})
    rig.cloud.terminate([ended])
    states = {instance.id: instance.state for instance in rig.cloud.list_instances("lab")}
    assert states == {ended: InstanceState.TERMINATED, alive: InstanceState.RUNNING}
    assert rig.cloud.list_instances("lab*") == []


def test_no_two_running_instances_share_an_address_and_an_ended_one_has_none(rig):
    ended, _ = launch(rig, count=2)
    rig.cloud.terminate([ended])
    launch(rig, "second", count=2)
    addresses = {instance.id: instance.address for instance in rig.cloud.list_instances("lab")}
    assert addresses.pop(ended) is None
    assert len(set(filter(None, addresses.values()))) == 3


def test_an_unknown_instance_is_not_found_and_has_no_console(rig):
    assert rig.cloud.find_instance(NO_SUCH_INSTANCE) is None
    assert rig.cloud.console_output(NO_SUCH_INSTANCE) == ""


def test_one_bad_id_stops_nothing(rig):
    ids = launch(rig, count=2)
    error = error_of(rig.cloud.terminate, [ids[0], NO_SUCH_INSTANCE, ids[1]])
    assert error == (Failure.NOT_FOUND, "InvalidInstanceID.NotFound")
    assert rig.running() == set(ids)


def test_terminating_can_be_repeated(rig):
    ended, alive = launch(rig, count=2)
    for ids in ([], [ended, ended], [ended]):
        rig.cloud.terminate(ids)
    assert rig.running() == {alive}
    assert rig.cloud.find_instance(ended).state_reason.startswith("Client.UserInitiatedShutdown")


@pytest.mark.parametrize(
    ("code", "reclaimed"), [("Server.SpotInstanceTermination", True), ("Client.VolumeLimitExceeded", False)]
)
def test_an_instance_that_the_cloud_ended_says_why_also_after_a_terminate(rig, code, reclaimed):
    (instance_id,) = launch(rig, shape=SPOT)
    rig.end(instance_id, code)
    rig.cloud.terminate([instance_id])
    found = rig.cloud.find_instance(instance_id)
    assert (found.state, found.reclaimed) == (InstanceState.TERMINATED, reclaimed)
    assert found.state_reason.startswith(code)


def test_the_console_starts_empty_and_outlives_its_instance(rig):
    (instance_id,) = launch(rig)
    assert rig.cloud.console_output(instance_id) == ""
    rig.write_console(instance_id, "naïve <boot>\n")
    rig.cloud.terminate([instance_id])
    assert rig.cloud.console_output(instance_id) == "naïve <boot>\n"


def test_an_instances_volumes_are_tagged_cannot_be_deleted_and_end_with_it(rig):
    ids = launch(rig, root_volume_gib=20)
    volumes = rig.cloud.list_volumes("lab")
    assert sorted(volume.size_gib for volume in volumes) == [20, 101]
    for volume in volumes:
        assert (volume.volume_type, volume.tags, volume.available) == ("gp2", ORDER.tags, False)
        assert error_of(rig.cloud.delete_volume, volume.id) == (Failure.INVALID, "VolumeInUse")
    rig.cloud.terminate(ids)
    assert rig.cloud.list_volumes("lab") == []


def test_a_loose_volume_is_listed_by_cluster_and_deleted_once(rig):
    ours, theirs = rig.add_volume("lab"), rig.add_volume("other")
    assert rig.cloud.list_volumes("lab") == [CloudVolume(ours, 5, "gp3", {CLUSTER_TAG: "lab"}, True)]
    rig.cloud.delete_volume(ours)
    assert error_of(rig.cloud.delete_volume, ours) == (Failure.NOT_FOUND, "InvalidVolume.NotFound")
    assert rig.cloud.list_volumes("lab") == []
    assert [volume.id for volume in rig.cloud.list_volumes("other")] == [theirs]
