"""Short ways to say a launch to the embedded cloud."""

import pytest
from botocore.exceptions import ClientError


def launch(cloud, *mappings, count=1, **parameters):
    """Returns the ids of the new instances."""
    defaults = {"ImageId": cloud.image_id, "InstanceType": "m4.large", "MinCount": 1, "MaxCount": count}
    reply = cloud.client().run_instances(**defaults | parameters, BlockDeviceMappings=list(mappings))
    return [instance["InstanceId"] for instance in reply["Instances"]]


def volume(gib, kind="gp2", device="/dev/sdf", **settings):
    return {"DeviceName": device, "Ebs": {"VolumeSize": gib, "VolumeType": kind, **settings}}


def tags(resource, pairs):
    return {"ResourceType": resource, "Tags": [{"Key": key, "Value": value} for key, value in pairs.items()]}


def refusal(call, *arguments, **parameters):
    """The error code that the call ends with."""
    with pytest.raises(ClientError) as raised:
        call(*arguments, **parameters)
    return raised.value.response["Error"]["Code"]
