"""Holds the driver to botocore's model of EC2: each request but a launch's, and each field that it reads in a reply.

Replies are said here in boto3's words, and the model alone turns them into XML.
"""

import base64
import inspect
import re
from dataclasses import replace
from xml.sax.saxutils import escape

import pytest

from nodemanager.cloud.ec2 import cloud, driver
from nodemanager.cloud.ec2.catalog.contents import CatalogQuery
from nodemanager.cloud.ec2.catalog.describe import fetch_catalog
from nodemanager.model.cloud import CLUSTER_TAG, CloudSnapshot, CloudVolume, Instance, InstanceState, VolumeUse
from nodemanager.model.machines import InstanceStorage, InstanceType
from tests.cloud.ec2.orders import ADDED, ORDER, session_for
from tests.cloud.odd_server import result

TAGS = {CLUSTER_TAG: "lab"}
TAG_LIST = [{"Key": CLUSTER_TAG, "Value": "lab"}]
OURS = [{"Name": f"tag:{CLUSTER_TAG}", "Values": ["lab"]}]
RECLAIM = "Server.SpotInstanceTermination"
MOVE = {"VolumeId": "vol-1", "InstanceId": "i-1"}

SAID_INSTANCE = {
    "InstanceId": "i-1",
    "State": {"Name": "shutting-down"},
    "InstanceType": "m4.large",
    "Tags": TAG_LIST,
    "ImageId": "ami-1",
    "Placement": {"AvailabilityZone": "us-east-1b"},
    "PrivateIpAddress": "10.0.0.1",
    "PublicIpAddress": "192.0.2.1",
    "InstanceLifecycle": "spot",
    "LaunchTime": "1970-01-01T00:01:00.000Z",
    "StateTransitionReason": "Service initiated (1970-01-01 00:02:00 GMT)",
    "StateReason": {"Code": RECLAIM, "Message": "Gone"},
    "BlockDeviceMappings": [
        {"DeviceName": "/dev/sdf", "Ebs": {"VolumeId": "vol-1", "Status": "attached"}},
        {"DeviceName": "/dev/sdg", "Ebs": {"VolumeId": "vol-2", "Status": "detached"}},
    ],
}
INSTANCE = Instance(
    *("i-1", InstanceState.SHUTTING_DOWN, "m4.large", TAGS, "ami-1", "us-east-1b", "10.0.0.1", "192.0.2.1"),
    preemptible=True,
    reclaimed=True,
    state_reason=f"{RECLAIM}: Gone",
    volume_ids=(("/dev/sdf", "vol-1"),),
    launched_at=60,
    ended_at=120,
)
SAID_VOLUME = {
    "VolumeId": "vol-1",
    "Size": 7,
    "VolumeType": "gp3",
    "Tags": TAG_LIST,
    "State": "in-use",
    "AvailabilityZone": "us-east-1b",
    "Iops": 3500,
    "Throughput": 250,
    "Encrypted": True,
    "KmsKeyId": "key",
    "Attachments": [
        {"InstanceId": "i-1", "State": "attached", "DeleteOnTermination": True},
        {"AssociatedResource": "task", "State": "attaching"},
    ],
}
USES = (VolumeUse("i-1", settled=True, delete_on_termination=True), VolumeUse("task", settled=False))
VOLUME = CloudVolume("vol-1", 7, "gp3", TAGS, False, "us-east-1b", 3500, 250, True, "key", USES)
SAID_SNAPSHOT = {"SnapshotId": "snap-1", "VolumeSize": 7, "State": "completed", "Encrypted": True}
RESERVED = {"Reservations": [{"Instances": [SAID_INSTANCE]}]}

# The action; the driver's call; the same in boto3's words; EC2's reply; what the driver must make of it.
CALLS = [
    (
        "DescribeInstances",
        lambda ec2: ec2.list_instances("lab"),
        {"Filters": OURS, "MaxResults": 1000},
        RESERVED,
        [INSTANCE],
    ),
    ("DescribeInstances", lambda ec2: ec2.find_instance("i-1"), {"InstanceIds": ["i-1"]}, RESERVED, INSTANCE),
    (
        "DescribeInstances",
        lambda ec2: ec2.find_instance("i-1"),
        {"InstanceIds": ["i-1"]},
        {"Reservations": [{"Instances": [SAID_INSTANCE | {"StateReason": {}, "StateTransitionReason": "By hand"}]}]},
        replace(INSTANCE, reclaimed=False, state_reason="By hand", ended_at=None),
    ),
    (
        "TerminateInstances",
        lambda ec2: ec2.terminate(["i-1", "i-2"]),
        {"InstanceIds": ["i-1", "i-2"]},
        {"TerminatingInstances": [{"InstanceId": "i-2"}, {"InstanceId": "i-1"}]},
        None,
    ),
    (
        "GetConsoleOutput",
        lambda ec2: ec2.console_output("i-1"),
        {"InstanceId": "i-1", "Latest": True},
        {"Output": base64.b64encode(b"ready").decode()},
        "ready",
    ),
    (
        "DescribeVolumes",
        lambda ec2: ec2.list_volumes("lab"),
        {"Filters": OURS, "MaxResults": 500},
        {"Volumes": [SAID_VOLUME]},
        [VOLUME],
    ),
    (
        "DescribeVolumes",
        lambda ec2: ec2.find_volume("vol-1"),
        {"VolumeIds": ["vol-1"]},
        {"Volumes": [SAID_VOLUME | {"State": "available", "Attachments": []}]},
        replace(VOLUME, available=True, uses=()),
    ),
    (
        "DescribeVolumes",
        lambda ec2: ec2.find_volume("vol-1"),
        {"VolumeIds": ["vol-1"]},
        {"Volumes": [SAID_VOLUME | {"State": "error", "Attachments": []}]},
        replace(VOLUME, failed=True, uses=()),
    ),
    *(
        (
            "DescribeSnapshots",
            lambda ec2: ec2.find_snapshot("snap-1"),
            {"SnapshotIds": ["snap-1"]},
            {"Snapshots": [SAID_SNAPSHOT | {"StorageTier": tier}]},
            CloudSnapshot("snap-1", 7, complete=tier == "standard", encrypted=True),
        )
        for tier in ("standard", "archive")
    ),
    (
        "CreateVolume",
        lambda ec2: ec2.create_volume(replace(ADDED, tags=TAGS)),
        {
            "ClientToken": ADDED.client_token,
            "AvailabilityZone": "us-east-1a",
            "Size": 50,
            "VolumeType": "gp3",
            "Iops": 4000,
            "Throughput": 500,
            "Encrypted": True,
            "KmsKeyId": ADDED.profile.kms_key_id,
            "TagSpecifications": [{"ResourceType": "volume", "Tags": TAG_LIST}],
        },
        SAID_VOLUME | {"State": "creating", "Attachments": [], "Tags": []},
        replace(VOLUME, creating=True, uses=()),
    ),
    (
        "ModifyInstanceAttribute",
        lambda ec2: ec2._mark_for_deletion("i-1", "sdp", "vol-1"),
        {
            "InstanceId": "i-1",
            "BlockDeviceMappings": [{"DeviceName": "sdp", "Ebs": {"DeleteOnTermination": True, "VolumeId": "vol-1"}}],
        },
        {},
        None,
    ),
    ("DeleteVolume", lambda ec2: ec2.delete_volume("vol-1"), {"VolumeId": "vol-1"}, {}, None),
    ("AttachVolume", lambda ec2: ec2.attach_volume("vol-1", "i-1", "sdp"), MOVE | {"Device": "sdp"}, MOVE, None),
    ("DetachVolume", lambda ec2: ec2.detach_volume("vol-1", "i-1"), MOVE, MOVE, None),
]


@pytest.fixture
def boto(odd_server):
    return session_for(odd_server.url).client("ec2")


def reply(boto, action, fields):
    model = boto.meta.service_model
    shape = model.operation_model(action).output_shape
    return result(action, as_xml(shape, fields) if shape else "", model.metadata["xmlNamespace"])


def as_xml(shape, value):
    """Fails on a field, or a value of an enumeration, that the model lacks."""
    if shape.type_name == "structure":
        return "".join(element(shape.members[name], name, part) for name, part in value.items())
    if shape.type_name == "list":
        return "".join(element(shape.member, "member", part) for part in value)
    assert value in shape.metadata.get("enum", [value])
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def element(shape, default_name, value):
    name = shape.serialization.get("name", default_name)
    return f"<{name}>{as_xml(shape, value)}</{name}>"


def send_with(boto, action, parameters):
    method = next(name for name, api_name in boto.meta.method_to_api_mapping.items() if api_name == action)
    getattr(boto, method)(**parameters)


@pytest.mark.parametrize(("action", "call", "parameters", "said", "expected"), CALLS, ids=[row[0] for row in CALLS])
def test_a_call_and_its_reply_are_as_the_model_has_them(
    odd_server, odd_ec2, boto, action, call, parameters, said, expected
):
    odd_server.replies = [reply(boto, action, said)]
    assert call(odd_ec2) == expected
    send_with(boto, action, parameters)
    ours, botocores = odd_server.received
    assert ours.params == botocores.params


def test_no_action_of_the_drivers_is_left_out(boto):
    quoted = set(re.findall(r'"(\w+)"', inspect.getsource(cloud) + inspect.getsource(driver)))
    assert quoted & set(boto.meta.service_model.operation_names) == {row[0] for row in CALLS}


def test_a_launchs_reply_is_read_as_the_model_has_it(odd_server, odd_ec2, boto):
    odd_server.replies = [reply(boto, "RunInstances", {"Instances": [SAID_INSTANCE]})]
    assert odd_ec2.launch(replace(ORDER, tags=TAGS)) == [INSTANCE]


@pytest.mark.parametrize(
    ("action", "method", "key"),
    [("DescribeInstances", "list_instances", "Reservations"), ("DescribeVolumes", "list_volumes", "Volumes")],
)
def test_the_next_page_is_asked_for_as_the_model_has_it(odd_server, odd_ec2, boto, action, method, key):
    odd_server.replies = [reply(boto, action, {key: [], "NextToken": "a+/="}), reply(boto, action, {key: []})]
    getattr(odd_ec2, method)("lab")
    size = int(odd_server.received[0].params["MaxResults"])
    send_with(boto, action, {"Filters": OURS, "MaxResults": size, "NextToken": "a+/="})
    _, ours, botocores = odd_server.received
    assert ours.params == botocores.params


def test_an_instance_type_is_read_as_the_model_has_it(odd_server, boto):
    said = {
        "InstanceType": "g6.xlarge",
        "ProcessorInfo": {"SupportedArchitectures": ["i386", "x86_64"]},
        "VCpuInfo": {"DefaultVCpus": 4, "DefaultThreadsPerCore": 2},
        "MemoryInfo": {"SizeInMiB": 1024},
        "GpuInfo": {"Gpus": [{"Count": 2}, {"Count": 0, "LogicalGpuCount": 1}]},
        "InstanceStorageInfo": {"Disks": [{"Count": 2, "SizeInGB": 250}], "NvmeSupport": "required"},
        "EbsInfo": {"MaximumEbsAttachments": 32, "EbsOptimizedInfo": {"BaselineThroughputInMBps": 125.0}},
    }
    odd_server.replies = [reply(boto, "DescribeInstanceTypes", {"InstanceTypes": [said]})]
    survey = fetch_catalog(session_for(odd_server.url), CatalogQuery(frozenset({"g6.xlarge"})), "1")
    storage = InstanceStorage(2, 250 * 10**9, nvme=True)
    assert survey.instance_types["g6.xlarge"] == InstanceType(
        name="g6.xlarge",
        vcpus=4,
        threads_per_core=2,
        memory_bytes=2**30,
        arch="x86_64",
        gpus=3,
        storage=storage,
        max_attachments=32,
        ebs_rate=125 * 10**6,
    )
