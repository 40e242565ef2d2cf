"""How a job ended for its client: the exit status, and the words for it."""

import signal
from dataclasses import dataclass
from enum import StrEnum

from nodemanager.cli.output import Json
from nodemanager.cli.wording import typed
from nodemanager.model.quantities import format_bytes, format_seconds

# As `timeout` and `docker run` have them.
OUT_OF_TIME_STATUS, OWN_FAILURE_STATUS = 124, 125
INTERRUPTED_STATUS = 128 + signal.SIGINT


class Kind(StrEnum):
    EXITED = "exited"
    OUT_OF_MEMORY = "out_of_memory"
    OUT_OF_SCRATCH = "out_of_scratch"
    OUT_OF_TIME = "out_of_time"
    LOST = "lost"  # with its node, so that it may be retried
    LAPSED = "lapsed"  # before it began, as the daemon had not heard from this client
    FAILED = "failed"  # for a reason that is not the command's
    KEPT = "kept"  # it has finished, and its results are still on the node
    LEFT = "left"  # running, with no client
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class Ending:
    kind: Kind
    command_status: int | None = None
    cause: str = ""  # a sentence, where the kind does not say it all

    @property
    def has_succeeded(self) -> bool:
        return self.kind is Kind.EXITED and self.command_status == 0

    @property
    def exit_status(self) -> int:
        match self.kind:
            case Kind.EXITED if self.command_status is not None:
                return self.command_status
            case Kind.OUT_OF_MEMORY | Kind.OUT_OF_SCRATCH:
                return self.command_status or OWN_FAILURE_STATUS
            case Kind.OUT_OF_TIME:
                return OUT_OF_TIME_STATUS
            case Kind.LEFT:
                return 0
            case _:
                return OWN_FAILURE_STATUS


_OF_OUTCOME = {"exited": Kind.EXITED, "out_of_memory": Kind.OUT_OF_MEMORY, "out_of_scratch": Kind.OUT_OF_SCRATCH}
_OF_END_CAUSE = {
    "time_limit": Kind.OUT_OF_TIME,
    "node_lost": Kind.LOST,
    "reclaimed": Kind.LOST,
    "client_gone": Kind.LAPSED,
}


def command_ending(outcome: str | None, exit_status: int | None) -> Ending:
    if kind := _OF_OUTCOME.get(outcome or ""):
        return Ending(kind, exit_status)
    return Ending(Kind.LOST, cause="Its command was cut short on the node, as by a shutdown.")


def request_ending(request: Json, *, wants_files: bool) -> Ending:
    """Judge a job by its request alone, which has ended."""
    command = request["command"]
    if command["outcome"] in _OF_OUTCOME and not (wants_files and command["has_downloads"]):
        return command_ending(command["outcome"], request["exit_status"])
    kind = _OF_END_CAUSE.get(request["end_cause"], Kind.FAILED)
    if command["outcome"] in _OF_OUTCOME:
        cause = f"Its command exited with {request['exit_status']}, but its files are gone. {request['reason']}"
        return Ending(kind if kind is Kind.LOST else Kind.FAILED, request["exit_status"], cause)
    return Ending(kind, cause="" if kind is Kind.OUT_OF_TIME else request["reason"])


def what_happened(ending: Ending, when: str = "") -> str:
    """Return the words that follow a job's name. `when` is such as " after 2m"."""
    status = ending.command_status
    if ending.kind is Kind.KEPT:
        return "has results still to fetch" if status is None else f"exited with {status}{when}, but is not fetched"
    return {
        Kind.EXITED: f"exited with {status}",
        Kind.OUT_OF_MEMORY: "ran out of memory",
        Kind.OUT_OF_SCRATCH: "ran out of scratch",
        Kind.OUT_OF_TIME: "ran out of time",
        Kind.LOST: "lost its node",
        Kind.LAPSED: "never began",
        Kind.FAILED: "failed",
        Kind.LEFT: "is left running",
        Kind.STOPPED: "was stopped",
    }[ending.kind] + when


def advice(ending: Ending, request: Json) -> str:
    """Say what went wrong and what to do about it, unless the exit status says it all."""
    attach, release = typed("attach", request["id"]), typed("release", request["id"])
    until = f"until {request['expires_at']}" if request["expires_at"] else "until it is released"
    scratch_option = "--max-scratch" if request["max_scratch_bytes"] else "--scratch, or give --max-scratch"
    remedy = {
        Kind.OUT_OF_MEMORY: "It needs more memory: raise --ram.",
        Kind.OUT_OF_SCRATCH: f"It needs more scratch: raise {scratch_option}.",
        Kind.OUT_OF_TIME: "It needs more than its time limit: raise --for.",
        Kind.LOST: "With --retries, such a job is run again.",
        Kind.KEPT: f"Its files are kept, and its node bills, {until}. To fetch them: {attach}\n"
        f"To give them up: {release}",
        Kind.LEFT: f"It may run {until}. To pick it up: {attach}\nTo stop it: {release}",
    }.get(ending.kind)
    return "\n".join(filter(None, (ending.cause, remedy)))


def dollars(amount: float) -> str:
    """Write one job's cost, which is often too small to tell apart in whole cents."""
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def last_line(ending: Ending, request: Json, seconds: float | None) -> str:
    """Sum a job up: its end, time and cost, and its peaks against what it asked for."""
    time = "" if seconds is None else f" after {format_seconds(seconds)}"
    so_far = "" if request["state"] == "ended" else " so far"
    cost = "not known" if request.get("cost") is None else dollars(request["cost"])
    peaks = "; ".join(_peak(request, word, field) for word, field in (("scratch", "scratch"), ("memory", "ram")))
    return f"{what_happened(ending, time)}. Cost {cost}{so_far}; {peaks}."


def _peak(request: Json, word: str, field: str) -> str:
    peak, asked = request[f"{field}_peak_bytes"], request[f"{field}_bytes"]
    used = "not measured" if peak is None else format_bytes(peak)
    if not asked:
        return f"peak {word} {used} (none asked)"
    return f"peak {word} {used}{',' * (peak is None)} of {format_bytes(asked)} asked"
