"""A site's rules on which jobs may start, each read from Slurm at most once in a look, and only if a job needs it."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

from nodemanager.model.scheduler import SchedulerError
from nodemanager.slurm.accounts import Accounts
from nodemanager.slurm.partitions import Partition, Reservation, read_partitions, read_reservations

log = logging.getLogger(__name__)
_Read = TypeVar("_Read")


class Policy:
    """A site's rules, read through `run`. One that can't be read allows everything, but for accounts' limits."""

    def __init__(self, run: Callable[..., bytes]) -> None:
        self._run = run

    @cached_property
    def partitions(self) -> Mapping[str, Partition]:
        return self._read(read_partitions, "scontrol", "--all", "--oneliner", "show", "partitions")

    @cached_property
    def reservations(self) -> Mapping[str, Reservation]:
        return self._read(read_reservations, "scontrol", "--oneliner", "show", "reservations")

    @cached_property
    def free_licenses(self) -> Mapping[str, int]:
        found = self._read(
            re.compile(r"LicenseName=(\S+) .*?\bFree=(\d+)").findall, "scontrol", "--oneliner", "show", "licenses"
        )
        return {name: int(free) for name, free in found}

    @cached_property
    def allocates_by_core(self) -> bool:
        return "cr_core" in self._setting("SelectTypeParameters")

    @cached_property
    def heeds_tasks_per_socket(self) -> bool:
        return not self._setting("SLURM_VERSION").startswith("22.")

    @cached_property
    def max_node_count(self) -> int | None:
        text = self._setting("MaxNodeCount")
        return int(text) if text.isdecimal() else None

    @cached_property
    def enforced(self) -> frozenset[str]:
        """The words of AccountingStorageEnforce."""
        return frozenset(self._setting("AccountingStorageEnforce").split(","))

    @cached_property
    def accounts(self) -> Accounts:
        command = "scontrol", "--oneliner", "show", "assoc_mgr", "flags=assoc,qos"
        return Accounts(self._read(str, *command), is_safe="safe" in self.enforced)

    @cached_property
    def qos_flags(self) -> Mapping[str, str]:
        """The flags of each QOS, which only slurmdbd shows."""
        command = "sacctmgr", "--noheader", "--parsable2", "show", "qos", "format=name,flags"
        return dict(self._read(re.compile(r"^(.*)\|(.*)$", re.M).findall, *command))

    @cached_property
    def _config(self) -> str:
        return self._read(str, "scontrol", "show", "config")

    def _setting(self, name: str) -> str:
        found = re.search(rf"^{name} *= (.*)", self._config, re.M)
        return found[1].strip().lower() if found else ""

    def _read(self, parse: Callable[[str], _Read], *command: str) -> _Read:
        try:
            return parse(self._run(*command).decode(errors="replace"))
        except (SchedulerError, ValueError) as error:
            log.warning("The reply to `%s` can't be read, and is done without: %s", " ".join(command), error)
            return parse("")
