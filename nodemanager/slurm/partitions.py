"""Slurm's partitions and reservations, from `scontrol --oneliner show`, whose text is alike in every release."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from nodemanager.slurm.notation import read_fields, read_minutes


@dataclass(frozen=True, slots=True)
class Partition:
    """What a partition allows. The default allows everything."""

    state: str = "UP"
    min_nodes: int = 1
    max_nodes: float = math.inf
    max_minutes: float = math.inf
    max_cpus_per_node: float = math.inf
    max_mib_per_node: float = math.inf
    default_mib_per_node: int = 0
    default_mib_per_cpu: int = 0
    qos: str | None = None
    needs_reservation: bool = False
    allowed_accounts: frozenset[str] = frozenset()  # none is all
    denied_accounts: frozenset[str] = frozenset()
    allowed_qos: frozenset[str] = frozenset()
    denied_qos: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Reservation:
    name: str
    start_at: float
    end_at: float
    flags: frozenset[str]
    partition: str | None

    def bars_new_nodes(self, partition: str) -> bool:
        """Whether it keeps other jobs off nodes that have yet to join. One that lists its nodes holds only those."""
        return "ALL_NODES" in self.flags or ("PART_NODES" in self.flags and self.partition == partition)

    @property
    def period(self) -> str:
        start, end = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" for at in (self.start_at, self.end_at))
        return f"from {start} to {end} UTC"


def read_partitions(text: str) -> dict[str, Partition]:
    """Read the partitions, by name. Raises ValueError if the text makes no sense."""
    return {
        fields["PartitionName"]: Partition(
            state=fields.get("State", "UP"),
            min_nodes=max(int(fields.get("MinNodes", 1)), 1),
            max_nodes=_most(fields.get("MaxNodes")),
            max_minutes=read_minutes(fields.get("MaxTime", "UNLIMITED")),
            max_cpus_per_node=_most(fields.get("MaxCPUsPerNode")),
            max_mib_per_node=_most(fields.get("MaxMemPerNode")) or math.inf,
            default_mib_per_node=_if_number(fields.get("DefMemPerNode", "")),
            default_mib_per_cpu=_if_number(fields.get("DefMemPerCPU", "")),
            qos=None if fields.get("QoS", "N/A") == "N/A" else fields["QoS"],
            needs_reservation=fields.get("ReqResv") == "YES",
            allowed_accounts=_names(fields.get("AllowAccounts")),
            denied_accounts=_names(fields.get("DenyAccounts")),
            allowed_qos=_names(fields.get("AllowQos")),
            denied_qos=_names(fields.get("DenyQos")),
        )
        for fields in map(read_fields, text.splitlines())
        if "PartitionName" in fields
    }


def read_reservations(text: str) -> dict[str, Reservation]:
    """Read the reservations, whose times are this machine's local ones. Raises ValueError for nonsense."""
    reservations = {}
    for name, start, end, rest in re.findall(r"^ReservationName=(.*?) StartTime=(\S+) EndTime=(\S+)(.*)", text, re.M):
        fields = read_fields(rest)
        start_at, end_at = (datetime.fromisoformat(moment).timestamp() for moment in (start, end))
        reservations[name] = Reservation(
            name, start_at, end_at, _names(fields.get("Flags")), fields.get("PartitionName")
        )
    return reservations


def _most(text: str | None) -> float:
    return math.inf if text in (None, "UNLIMITED") else int(text or "")


def _if_number(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _names(text: str | None) -> frozenset[str]:
    return frozenset((text or "").split(",")) - {"", "ALL", "(null)"}
