"""Measures changes to a config by replaying the jobs under each, and keeps those that save."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from nodemanager.cli.planning.advice.changes import Change, NotComparableError, gp3_volumes, shorter_idle_timeouts
from nodemanager.cli.planning.advice.new_types import bills_by_size, new_types
from nodemanager.cli.planning.advice.shortlist import shortlist
from nodemanager.config.diagnostics import ConfigError
from nodemanager.config.values import Config
from nodemanager.fleet.setup import Setup
from nodemanager.model.requests import TracedJob
from nodemanager.setup.load import load_offline
from nodemanager.simulation.history import History, Waits
from nodemanager.simulation.replay import misfits_of, replay

LEAST_SAVING = 0.005  # of the bill
_STRETCHES = 20
_MOST_TYPES = 10
_LEAST_TYPE_SHARE = 0.01  # of the bill


@dataclass(frozen=True, slots=True)
class Trial:
    """What the jobs came to under one config."""

    bill: float
    waits: Waits
    jobs_gained: int = 0  # the trace's jobs that fit a size only under this config, and are in neither figure


@dataclass(frozen=True, slots=True)
class Advice:
    config: Config
    part: Sequence[str] | None  # the ids of the jobs that were replayed; None for all
    before: Trial
    changes: Sequence[tuple[Change, Trial]]  # the largest saving first
    together: Trial | None  # where several changes together save more than any one
    not_tried: Sequence[str]  # a sentence for each kind of change that could not be priced fairly


def advise(
    trace: Sequence[TracedJob], history: History, config: Config, setup: Setup, boot_seconds: float, most_jobs: int
) -> Advice:
    """Find the changes that save most. This takes up to seven replays, each of at most `most_jobs` jobs."""
    misfits = misfits_of(trace, setup.sizes)
    fitting = [each for each in trace if each.job.id not in misfits]
    jobs = part_of(fitting, most_jobs)
    is_part = len(jobs) < len(fitting)
    base = replay(jobs, setup, boot_seconds) if is_part else history
    trials = _Trials(jobs, [each for each in trace if each.job.id in misfits], config, base, boot_seconds)
    kinds: tuple[Callable[[], Iterable[Change]], ...] = (
        partial(trials.types_to_add, setup),
        partial(gp3_volumes, config, base),
        partial(shorter_idle_timeouts, config),
    )
    found, not_tried = [], []
    for propose in kinds if base.runs and base.bill else ():
        try:
            tried = [(change, trial) for change in propose() if (trial := trials.measure([change]))]
        except NotComparableError as error:
            not_tried.append(str(error))
        else:
            found += sorted(tried, key=lambda pair: pair[1].bill)[:1]
    found.sort(key=lambda pair: pair[1].bill)
    together = trials.measure([change for change, _ in found]) if len(found) > 1 else None
    if together and together.bill >= found[0][1].bill:
        together = None
    part = [each.job.id for each in jobs] if is_part else None
    return Advice(config, part, Trial(base.bill, base.waits), found, together, not_tried)


def part_of(trace: Sequence[TracedJob], most_jobs: int) -> Sequence[TracedJob]:
    """Take evenly spaced stretches of consecutive jobs, as it is neighbours in time that share and reuse nodes."""
    if len(trace) <= most_jobs:
        return trace
    in_order, stretches = sorted(trace, key=lambda each: each.submit), min(_STRETCHES, most_jobs)
    left_out = len(trace) - most_jobs
    return [
        in_order[n + left_out * (2 * (n * stretches // most_jobs) + 1) // (2 * stretches)] for n in range(most_jobs)
    ]


@dataclass(frozen=True, slots=True)
class _Trials:
    jobs: Sequence[TracedJob]
    misfits: Sequence[TracedJob]
    config: Config
    base: History
    boot_seconds: float

    def measure(self, changes: Sequence[Change]) -> Trial | None:
        """Replay with the changes. Returns None unless they lower the bill, and every job that ran still runs."""
        if (setup := self._setup_with(changes)) is None:
            return None
        history = replay(self.jobs, setup, self.boot_seconds)
        if history.unplaced.keys() - self.base.unplaced.keys() or history.bill > self.base.bill * (1 - LEAST_SAVING):
            return None
        return Trial(history.bill, history.waits, len(self.misfits) - len(misfits_of(self.misfits, setup.sizes)))

    def types_to_add(self, setup: Setup) -> Iterator[Change]:
        """Replay with all types of the shortlisted families, and propose those that then did most of the work."""
        types = new_types(self.config, setup.sizes, self.base)
        listed = shortlist([run.traced for run in self.base.runs], setup.sizes, types.sizes)
        if not listed:
            return
        history = replay(self.jobs, replace(setup, sizes=(*setup.sizes, *listed)), self.boot_seconds)
        spent, least = bills_by_size(history), history.bill * _LEAST_TYPE_SHARE
        used = sorted((size for size in listed if spent[size.id] >= least), key=lambda size: -spent[size.id])
        machines = [size.instance_type for size in used[:_MOST_TYPES]]
        machines.sort(key=lambda machine: (machine.name.partition(".")[0], machine.vcpus))
        if machines:
            yield types.change([machine.name for machine in machines])

    def _setup_with(self, changes: Sequence[Change]) -> Setup | None:
        try:
            return load_offline(reduce(lambda config, change: change.apply(config), changes, self.config)).setup
        except ConfigError:
            return None  # the daemon would refuse it too
