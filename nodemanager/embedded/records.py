"""What the embedded cloud tells its owner about itself."""

from dataclasses import dataclass, field
from typing import Any

# Part of a request or a reply, with the keys and value types that boto3 uses.
Fields = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Launch:
    """A RunInstances call that made instances. Repeating it under its client token makes no second record."""

    instance_ids: tuple[str, ...]
    mappings: list[Fields]  # BlockDeviceMappings as sent
    user_data: bytes = field(repr=False)  # base64 undone; still gzipped if it was sent so
    tags: dict[str, str]  # the instances'
    volume_tags: dict[str, str]
    parameters: Fields = field(repr=False)  # the whole call


@dataclass(frozen=True, slots=True)
class Machine:
    """A running instance as its own operating system would see it."""

    instance_id: str
    memory_bytes: int
    blank_disk_bytes: int  # instance storage, and the volumes that the launch made empty
    user_data: bytes = field(repr=False)
