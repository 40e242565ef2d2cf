"""Parses EC2's XML replies. Whatever is not clearly EC2's answer to the call is an error, never "nothing there".

botocore's parser is too slow for listings: it takes 8.7 s of CPU for 10,000 instances, and this takes 1.9 s
(`python -m benchmarks.ec2_replies`, botocore 1.45 on an AMD EPYC). The other replies share the listing's helpers
and checks, so botocore would not shorten their code.
"""

import base64
import re
from datetime import datetime
from xml.etree.ElementTree import Element, ParseError, fromstring

from nodemanager.cloud.ec2.errors import printable, unreadable_reply
from nodemanager.model.cloud import CloudSnapshot, CloudVolume, Instance, InstanceState, VolumeUse

API_VERSION = "2016-11-15"
_NAMESPACE = f"http://ec2.amazonaws.com/doc/{API_VERSION}"
_RECLAIMED = ("Server.SpotInstanceTermination", "Server.SpotInstanceShutdown")
_ENDED = (InstanceState.SHUTTING_DOWN, InstanceState.TERMINATED)
# As in "Service initiated (2026-01-01 10:00:00 GMT)". The API doesn't promise it, and moto writes UTC.
_TRANSITION_TIME = re.compile(r"\((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) (?:GMT|UTC)\)")


def read_result(action: str, body: bytes) -> Element:
    """The reply's root, with no namespace on any tag."""
    root = _parse(body)
    # EC2 ends the namespace with a slash, and moto doesn't.
    if root is None or root.tag not in (f"{{{_NAMESPACE}/}}{action}Response", f"{{{_NAMESPACE}}}{action}Response"):
        raise unreadable_reply(f"it is no answer to {action}; check endpoint_url and any proxy")
    return _without_namespaces(root)


def read_error(body: bytes) -> tuple[str, str]:
    """The code and the message, both empty unless this is EC2's error document."""
    root = _parse(body)
    error = None if root is None else _without_namespaces(root).find("Errors/Error")
    if error is None:
        return "", ""
    return error.findtext("Code", "").strip(), error.findtext("Message", "")


def items(parent: Element, name: str) -> list[Element]:
    """The items of a list. EC2 sends even an empty list, so a missing one is an error."""
    found = parent.find(name)
    if found is None:
        raise unreadable_reply(f"it has no {name}")
    return found.findall("item")


def read_instance(item: Element) -> Instance:
    try:
        state = InstanceState(_required(item, "instanceState/name"))
    except ValueError:
        raise unreadable_reply("an instance is in no known state") from None
    return Instance(
        id=_required(item, "instanceId"),
        state=state,
        instance_type=_required(item, "instanceType"),
        tags=_tags(item),
        image_id=_text(item, "imageId"),
        zone=_text(item, "placement/availabilityZone"),
        address=_text(item, "privateIpAddress"),
        public_address=_text(item, "ipAddress"),
        preemptible=_text(item, "instanceLifecycle") == "spot",
        reclaimed=_text(item, "stateReason/code") in _RECLAIMED,
        state_reason=None if state in (InstanceState.PENDING, InstanceState.RUNNING) else _state_reason(item),
        volume_ids=_volume_ids(item),
        launched_at=_time(_text(item, "launchTime") or ""),
        ended_at=_transition_time(item) if state in _ENDED else None,
    )


def read_volume(item: Element) -> CloudVolume:
    uses = tuple(_use(each) for each in item.findall("attachmentSet/item") if _text(each, "status") != "detached")
    return CloudVolume(
        id=_required(item, "volumeId"),
        size_gib=_number(item, "size"),
        volume_type=_required(item, "volumeType"),
        tags=_tags(item),
        available=_required(item, "status") == "available" and not uses,
        zone=_text(item, "availabilityZone"),
        iops=_number(item, "iops") if _text(item, "iops") else None,
        throughput=_number(item, "throughput") if _text(item, "throughput") else None,
        encrypted=_text(item, "encrypted") == "true",
        kms_key_id=_text(item, "kmsKeyId"),
        uses=uses,
        creating=_required(item, "status") == "creating",
        failed=_required(item, "status") == "error",
    )


def read_snapshot(item: Element) -> CloudSnapshot:
    return CloudSnapshot(
        id=_required(item, "snapshotId"),
        size_gib=_number(item, "volumeSize"),
        # No volume can be made from an archived one until it is restored.
        complete=_required(item, "status") == "completed" and _text(item, "storageTier") != "archive",
        encrypted=_text(item, "encrypted") == "true",
    )


def read_console(reply: Element) -> str:
    try:
        return base64.b64decode(reply.findtext("output", "")).decode(errors="replace")
    except ValueError:
        raise unreadable_reply("the console output is not base64") from None


def _use(attachment: Element) -> VolumeUse:
    """Parse a volume's attachment. One that an AWS service holds names no instance."""
    holder = _text(attachment, "instanceId") or _text(attachment, "associatedResource") or "an AWS service"
    settled = _required(attachment, "status") == "attached"
    return VolumeUse(holder, settled, delete_on_termination=_text(attachment, "deleteOnTermination") == "true")


def _volume_ids(instance: Element) -> tuple[tuple[str, str], ...]:
    mappings = [each for each in instance.findall("blockDeviceMapping/item") if _text(each, "ebs/status") != "detached"]
    pairs = [(_text(each, "deviceName"), _text(each, "ebs/volumeId")) for each in mappings]
    return tuple(sorted((device, volume_id) for device, volume_id in pairs if device and volume_id))


def _state_reason(item: Element) -> str | None:
    code = _text(item, "stateReason/code") or ""
    message = _text(item, "stateReason/message") or _text(item, "reason") or ""
    # The message mostly starts with the code already.
    return printable(message if message.startswith(code) else f"{code}: {message}".removesuffix(": ")) or None


def _transition_time(item: Element) -> float | None:
    found = _TRANSITION_TIME.search(item.findtext("reason", ""))
    return _time(f"{found[1]}Z") if found else None


def _time(text: str) -> float | None:
    """Parse a time, or return None: only the ledger needs it, and can estimate it."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time.timestamp() if time.tzinfo else None


def _tags(item: Element) -> dict[str, str]:
    return {tag.findtext("key", ""): tag.findtext("value", "") for tag in item.findall("tagSet/item")}


def _text(item: Element, path: str) -> str | None:
    return item.findtext(path, "").strip() or None


def _required(item: Element, path: str) -> str:
    text = _text(item, path)
    if text is None:
        raise unreadable_reply(f"an item has no {path}")
    return text


def _number(item: Element, path: str) -> int:
    text = _required(item, path)
    if not text.isdecimal():
        raise unreadable_reply(f"an item's {path} is no number")
    return int(text)


def _parse(body: bytes) -> Element | None:
    try:
        return fromstring(body.lstrip())
    except (ParseError, LookupError, ValueError):  # the last two for an encoding that Python lacks
        return None


def _without_namespaces(root: Element) -> Element:
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
