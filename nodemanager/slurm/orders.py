"""Tells Slurm to drain, resume and forget nodes. The next reading shows what came of it."""

import logging
import re
from collections.abc import Sequence
from enum import Enum

from nodemanager.model.scheduler import Orders, SchedulerError
from nodemanager.model.settings import SchedulerSettings
from nodemanager.slurm.commands import run_command
from nodemanager.slurm.members import OUR_REASON

log = logging.getLogger(__name__)

_NAMES_PER_CALL = 200
_DRAIN = ("update", "State=DRAIN", f"Reason={OUR_REASON} retiring")
_UNDRAIN = ("update", "State=UNDRAIN")
_SET_DOWN = ("update", "State=DOWN", f"Reason={OUR_REASON} its instance is gone")
_CLEAR = ("update", "State=DOWN", f"Reason={OUR_REASON} it is allocated to no job")
_DELETE = ("delete",)
# Such a node has no feature, so it is in no partition. Slurm doesn't list or ping it, but knows its name.
_KEEP_NAME = ("create", "State=FUTURE")


class _Refusal(Enum):
    """Why scontrol has refused a node. Its exit status is 1 for all, so each value is the words to look for."""

    UNKNOWN_NODE = "Invalid node"
    BUSY_NODE = "nodes are busy"
    OTHER = ""


def carry_out(scheduler: SchedulerSettings, orders: Orders) -> frozenset[str]:
    """Give the orders, and return those of the names to forget that Slurm no longer has."""
    forgotten = frozenset(_gone(orders.forget, _tell(scheduler, _DELETE, orders.forget)))
    _tell(scheduler, _UNDRAIN, orders.undrain)
    _tell(scheduler, _DRAIN, orders.drain)
    _tell(scheduler, _SET_DOWN, orders.abandon)
    leaving = orders.remove + orders.abandon
    refusals = _tell(scheduler, _DELETE, leaving)
    _tell(scheduler, _KEEP_NAME, _gone(leaving, refusals))
    for name in orders.remove:
        if refusals.get(name) is _Refusal.BUSY_NODE and _is_allocated_to_no_job(scheduler, name):
            _tell(scheduler, _CLEAR, [name])  # the next order to remove it will work
    return forgotten


def _gone(names: Sequence[str], refusals: dict[str, _Refusal]) -> list[str]:
    """Return the names that Slurm has just deleted, or did not have."""
    return [name for name in names if refusals.get(name) in (None, _Refusal.UNKNOWN_NODE)]


def _is_allocated_to_no_job(scheduler: SchedulerSettings, name: str) -> bool:
    """Look afresh, as setting a node down ends its jobs. The node comes first: once drained, it gets no new one."""
    try:
        node = run_command(scheduler, "scontrol", "--all", "--oneliner", "show", "node", name).decode(errors="replace")
        jobs = run_command(scheduler, "squeue", "--all", "--noheader", "--format=%i", f"--nodelist={name}")
    except SchedulerError as error:
        log.warning("%s can't be looked at: %s", name, error)
        return False
    state = re.search(r" State=(\S+)", node)
    states = set(state[1].split("+")) if state else set()
    is_closed_and_empty = "DRAIN" in states and "COMPLETING" not in states and " CPUAlloc=0 " in node
    return is_closed_and_empty and not jobs.strip()


def _tell(scheduler: SchedulerSettings, action: Sequence[str], names: Sequence[str]) -> dict[str, _Refusal]:
    """Apply one action to these nodes, and return the refusal of each that it failed on."""
    refusals: dict[str, _Refusal] = {}
    for start in range(0, len(names), _NAMES_PER_CALL):
        refusals |= _tell_once(scheduler, action, names[start : start + _NAMES_PER_CALL])
    return refusals


def _tell_once(scheduler: SchedulerSettings, action: Sequence[str], names: Sequence[str]) -> dict[str, _Refusal]:
    verb, *changes = action
    arguments = (verb, f"NodeName={','.join(names)}", *changes)
    try:
        run_command(scheduler, "scontrol", *arguments)
    except SchedulerError as error:
        refusal = next(each for each in _Refusal if each.value in str(error))
        if len(names) > 1 and refusal is not _Refusal.OTHER:
            # Slurm may stop at the name that it refuses. Any other failure would only repeat, slowly, for each name.
            return {name: why for one in names for name, why in _tell_once(scheduler, action, [one]).items()}
        log.warning("scontrol %s: %s", " ".join(arguments), error)
        return dict.fromkeys(names, refusal)
    return {}
