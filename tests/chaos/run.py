"""One seeded run: a storm of demand and faults, perhaps a long absence, calm, and perhaps a siege or a contest."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from random import Random
from traceback import format_exception

from nodemanager.fleet.events import ApiCall, ConfigRejected, Down, Drain, Hold, RefusedError, Repriced, Resume, Up
from nodemanager.model.cloud import CLUSTER_TAG, OWNER_TAG, CloudError, CloudVolume
from nodemanager.model.requests import Job, Needs
from nodemanager.simulation.world import World
from tests.chaos.askers import Askers
from tests.chaos.audit import Audit
from tests.chaos.clients import Clients
from tests.chaos.configs import random_edit, random_setup
from tests.chaos.contest import Contest
from tests.chaos.growers import Growers, with_elastic_sizes
from tests.chaos.orphan_audit import FOR_GOOD_SECONDS, OrphanAudit
from tests.chaos.owners import Owners
from tests.chaos.scheduler import Scheduler
from tests.chaos.siege import Siege
from tests.chaos.teams import ROLES, Teams
from tests.chaos.treasurers import Treasurers
from tests.chaos.users import LONGEST_LIMIT, Users
from tests.chaos.weather import Spell, Weather, random_spell
from tests.support.invariants import BrokenInvariantError, require

STORM_SECONDS = 1200.0
MISHAPS = 44
CONTEST_CHANCE = 0.1
SIEGE_CHANCE = 0.2
ABSENCE_CHANCE = 0.25
CLOCK_STEPS_CHANCE = 0.15
BACKLOG_CHANCE = 0.15
GROWTH_CHANCE = 0.4
GROWTH_MISHAPS = 50
CLIENTS_CHANCE = 0.3
CLIENTS = 12
BUDGETS_CHANCE = 0.3
BUDGET_CHANGES = 8
CALM_SECONDS = 6 * 3600.0  # long enough for the longest back-off, and then for every job in turn on one node


@dataclass(frozen=True, slots=True)
class Outcome:
    seed: int
    failure: str | None
    story: str
    tally: dict[str, int]
    share_charged: float | None  # of the true node-hours, by the ledger
    may_grow: bool
    may_exec: bool
    may_budget: bool

    def report(self) -> str:
        again = f"python -m tests.chaos --seed {self.seed}{'' if self.may_grow else ' --no-growth'}"
        again += "" if self.may_exec else " --no-exec"
        again += "" if self.may_budget else " --no-budgets"
        return f"{self.story}\n\nSeed {self.seed} failed: {self.failure}\nTo see it again: {again}"


def run_seed(seed: int, may_grow: bool = True, may_exec: bool = True, may_budget: bool = True) -> Outcome:
    run, failure = _Run(seed, may_grow, may_exec, may_budget), None
    try:
        run.storm()
        run.absence()
        run.calm()
        run.contest()
        run.siege()
    except BrokenInvariantError as error:
        failure = str(error)
    except Exception as error:  # noqa: BLE001 - a bug in the core is a finding, to be reported with its seed
        failure = "".join(format_exception(error))
    return Outcome(seed, failure, run.story(), run.tally(), run.share_charged(), may_grow, may_exec, may_budget)


def seeds_with(phase: str) -> Iterator[int]:
    return (seed for seed in count() if _Run(seed).has(phase))


class _Run:
    def __init__(self, seed: int, may_grow: bool = True, may_exec: bool = True, may_budget: bool = True) -> None:
        self._random = random = Random(seed)
        # Not every run has everything, so that what it does have is tried the harder.
        self._has_teams, self._has_disks = random.random() < 0.6, random.random() < 0.6
        self._has_contest = random.random() < CONTEST_CHANCE
        self._growth_random = Random(f"growth {seed}")
        self._has_growth = may_grow and self._growth_random.random() < GROWTH_CHANCE
        setup = random_setup(random, self._has_disks)
        if Random(f"backlog {seed}").random() < BACKLOG_CHANCE:  # a small fleet's work is then too much for a step
            setup = replace(setup, work_per_step=1 + seed % 3)
        self._world = world = World(with_elastic_sizes(setup) if self._has_growth else setup, seed)
        self._weather = Weather(world, random)
        self._teams = Teams(world, random)
        self._owners = Owners(world, random)
        self._users = Users(world, random, ROLES if self._has_teams else ("*", "*", "*", "lab"), self._owners)
        self._scheduler = Scheduler(world, random)
        self._growers = Growers(world, self._users, self._growth_random)
        self._exec_random = Random(f"exec {seed}")
        self._has_clients = may_exec and self._exec_random.random() < CLIENTS_CHANCE
        self._clients = Clients(world, self._users, self._exec_random)
        self._audit = Audit(world, self._users, self._teams, self._owners, self._scheduler, self._growers)
        self._budget_random = Random(f"budgets {seed}")
        self._has_budgets = may_budget and self._budget_random.random() < BUDGETS_CHANCE
        self._treasurers = Treasurers(world, self._budget_random)
        self._orphans = OrphanAudit(world, self._users)
        self._has_absence = self._users.has_long_jobs = random.random() < ABSENCE_CHANCE
        self._has_clock_steps = random.random() < CLOCK_STEPS_CHANCE
        self._teams.trusts_the_clock = not self._has_clock_steps
        self._is_away = False
        Askers(world, self._users, self._owners, random)
        self._has_siege = not self._has_contest and random.random() < SIEGE_CHANCE
        self._told: list[tuple[float, str]] = []
        self._journal: list[tuple[float, str]] = []  # by the timeline, as the daemon's clock may step
        world.daemon.watchers.insert(0, lambda step: self._journal.extend((world.now, e.message) for e in step.entries))
        self._crash_chance = random.choice([0, 0.01, 0.05])  # at each step
        self._crashes = 0
        self._others_volumes: set[str] = set()

    def has(self, phase: str) -> bool:
        phases = {"storm": True, "absence": self._has_absence, "contest": self._has_contest, "siege": self._has_siege}
        return (phases | {"growth": self._has_growth, "exec": self._has_clients, "budgets": self._has_budgets})[phase]

    def storm(self) -> None:
        has_pools = bool(self._world.daemon.setup.settings.pools)
        mishaps: dict[Callable[[], str], int] = {
            self._users.submit: 12,
            self._users.cancel: 2,
            self._extend: 1,
            self._scheduler.submit: 6 * has_pools,
            self._scheduler.go_away: has_pools,
            self._change_weather: 8,
            self._bring_other_news: 2,
            self._freeze: 1,
            self._step_clock: 3 * self._has_clock_steps,
            self._edit_config: 3,
            self._crash: 2,
            self._fill_disk: 1,
            self._end_a_machine: 3,
            self._trouble_a_machine: 2,
            self._pull_a_lever: 3,
            self._leave_things_about: 1,
            self._teams.change_terms: 7 * self._has_teams,
            self._owners.import_or_forget: 4 * self._has_disks,
            self._owners.meddle: self._has_disks,
        }
        for mishap in self._random.choices(list(mishaps), list(mishaps.values()), k=MISHAPS):
            self._world.timeline.at(self._random.uniform(0, STORM_SECONDS), partial(self._do, mishap))
        if self._has_growth:
            self._plan_growth()
        for _ in range(CLIENTS * self._has_clients):
            at = self._exec_random.triangular(0, STORM_SECONDS, 0)
            self._world.timeline.at(at, partial(self._do, self._clients.submit))
        for _ in range(BUDGET_CHANGES * self._has_budgets):
            at = self._budget_random.triangular(0, STORM_SECONDS, 0)
            self._world.timeline.at(at, partial(self._do, self._treasurers.change_a_budget))
        self._world.daemon.start()
        if self._has_disks:
            self._do(self._owners.import_or_forget)
        while self._world.timeline.step(STORM_SECONDS):
            if self._random.random() < self._crash_chance:
                self._do(self._crash)

    def _plan_growth(self) -> None:
        growers, random = self._growers, self._growth_random
        mishaps = {growers.submit: 5, growers.extend: 30, growers.write: 14, growers.spoil_a_node: 1}
        growers.follow_beginnings(STORM_SECONDS, self._do)
        for _ in range(3):  # before any fault can keep their nodes from booting
            self._world.timeline.at(0, partial(self._do, growers.submit))
        for mishap in random.choices(list(mishaps), list(mishaps.values()), k=GROWTH_MISHAPS):
            self._world.timeline.at(random.uniform(0, STORM_SECONDS), partial(self._do, mishap))

    def absence(self) -> None:
        """The daemon is killed or sleeps, for so long that nodes stop themselves."""
        if not self._has_absence:
            return
        world, random = self._world, self._random
        self._start_a_last_job()
        self._users.works_on = True
        self._do(partial(self._users.extend, LONGEST_LIMIT))
        world.run(random.choice([0, 60, 60]))
        seconds, sleeps = random.choice([700, FOR_GOOD_SECONDS, 3 * FOR_GOOD_SECONDS]), random.random() < 0.5
        self._told.append((world.now, f"The daemon {'sleeps' if sleeps else 'is gone'} for {seconds} s."))
        self._is_away = True
        world.daemon.freeze() if sleeps else world.daemon.crash()
        world.run(seconds)
        if seconds >= FOR_GOOD_SECONDS:
            self._orphans.check_all_have_stopped()
        self._is_away = self._users.has_long_jobs = self._users.works_on = False

    def _start_a_last_job(self) -> None:
        """A storm leaves few jobs running, and an absence is a test only of those."""
        world, job = self._world, Job("last", Needs(1, preemptible=True), self._random.choice([None, 100, 100]))
        self._weather.change(Spell())
        self._restart()
        with suppress(RefusedError):
            world.daemon.call(Up())
        self._do(partial(self._users.offer, (job,)))
        world.run_until(self._users.work, 300)

    def calm(self) -> None:
        world = self._world
        self._told.append((world.now, "The faults stop."))
        self._weather.change(Spell())
        world.daemon.store.full = False
        self._restart()
        world.daemon.thaw()
        world.daemon.call(Up())
        self._treasurers.pay_for_everything()
        self._drain_held()
        deadline = world.now + CALM_SECONDS
        while (unfinished := self._clients.unfinished() or self._audit.unfinished()) and world.now < deadline:
            world.run(100)
        require(not unfinished, f"long after the faults stopped, {unfinished}")
        require(self._others_volumes <= world.cloud.loose_volumes.keys(), "someone else's volume was deleted")
        self._audit.check_end()

    def _drain_held(self) -> None:
        """As an operator would: a node that is refused is given time to report, and is then drained by force."""
        world = self._world
        for force in (False, False, True):
            for node in [node for node in world.daemon.state.nodes.values() if node.held]:
                if force:
                    self._accept_loss(node.instance_id or "")
                with suppress(RefusedError):
                    world.daemon.call(Drain(node.id, force))
            if not any(node.held for node in world.daemon.state.nodes.values()):
                return
            world.run(world.daemon.state.policy.silence_timeout + 1)

    def contest(self) -> None:
        if self._has_contest:
            self._told.append((self._world.now, "The roles begin to contend."))
            Contest(self._world, self._users, self._teams, self._audit, self._random).hold()

    def siege(self) -> None:
        if self._has_siege:
            siege = Siege(self._world, self._users, self._teams, self._weather, self._scheduler, self._random)
            self._told.append((self._world.now, f"From now on, {siege.fault}."))
            siege.hold()

    def story(self) -> str:
        lines = [(time, f"* {text}") for time, text in self._told]
        lines += [(time, f"  {message}") for time, message in self._journal]
        return "\n".join(f"{time:8.1f} {text}" for time, text in sorted(lines, key=lambda line: line[0]))

    def tally(self) -> dict[str, int]:
        return {
            "instances": len(self._world.cloud.machines),
            "requests served": len(self._users.served),
            "volumes added": len(self._world.cloud.volumes.created),
            "crashes": self._crashes,
            "virtual hours": round(self._world.now / 3600),
        }

    def share_charged(self) -> float | None:
        return self._audit.share_charged()

    def _do(self, mishap: Callable[[], str]) -> None:
        if text := mishap():
            self._told.append((self._world.now, text))

    def _change_weather(self) -> str:
        self._weather.change(random_spell(self._random))
        spell = self._weather.spell
        faults = (
            f"{name}={value}" for name in spell.__slots__ if (value := getattr(spell, name)) != getattr(Spell(), name)
        )
        return f"The weather turns: {', '.join(faults) or 'calm'}."

    def _edit_config(self) -> str:
        self._world.edit_config(random_edit(self._random, self._world.daemon.setup))
        return "The config is edited."

    def _extend(self) -> str:
        return self._users.extend(self._random.choice([300, 2000]))

    def _bring_other_news(self) -> str:
        daemon = self._world.daemon
        if daemon.engine is None:
            return ""
        if self._random.random() < 0.3:
            daemon.tell(ConfigRejected("line 1: a mistake"))
            return "The config is saved with a mistake."
        prices = {size.id: size.instance_price * self._random.choice([0.5, 1, 1.5]) for size in daemon.setup.sizes}
        daemon.tell(Repriced(prices))
        return "Prices change."

    def _freeze(self) -> str:
        seconds = self._random.choice([10, 120])
        self._world.daemon.freeze()
        self._world.timeline.after(seconds, lambda: None if self._is_away else self._world.daemon.thaw())
        return f"The daemon is frozen for {seconds} s."

    def _step_clock(self) -> str:
        seconds = self._random.choice([-7200, -90, 90, 7200, 86400])
        if self._world.now + self._world.daemon.clock.offset_seconds + seconds < 0:  # the timeline starts in 1970
            seconds = -seconds
        self._world.daemon.step_clock(seconds)
        return f"The daemon's clock steps by {seconds} s."

    def _accept_loss(self, machine_id: str | None) -> None:
        self._users.accept_loss(machine_id)
        self._scheduler.accept_loss(machine_id)
        self._clients.accept_loss(machine_id)

    def _crash(self) -> str:
        if self._world.daemon.engine is None:
            return ""
        self._crashes += 1
        self._world.daemon.crash()
        self._world.timeline.after(self._random.choice([0, 0, 5, 30, 400]), self._restart)
        return "The daemon is killed."

    def _restart(self) -> None:
        if self._world.daemon.engine is None and not self._is_away:
            self._world.daemon.start()
            self._audit.check_remembered()
            self._treasurers.check_remembered()

    def _fill_disk(self) -> str:
        store, seconds = self._world.daemon.store, self._random.choice([2, 20, 70])
        store.full = True
        self._world.timeline.after(seconds, lambda: setattr(store, "full", False))
        return f"The state's disk is full for {seconds} s."

    def _end_a_machine(self) -> str:
        cloud = self._world.cloud
        if not cloud.running:
            return ""
        machine, listed = self._random.choice(list(cloud.running.values())), self._random.random() < 0.7
        if machine.order.shape.preemptible and self._random.random() < 0.5:
            self._world.nodes.guests[machine.id].interrupted = True
            self._world.timeline.after(120, partial(self._reclaim, machine.id))
            return f"{machine.id} gets a spot interruption notice."
        cloud.end(machine.id, "Server.InternalError", reclaimed=machine.order.shape.preemptible, listed=listed)
        return f"{machine.id} dies{'' if listed else ', and is never listed again'}."

    def _reclaim(self, machine_id: str) -> None:
        if machine_id in self._world.cloud.running:
            self._world.cloud.end(machine_id, "Server.SpotInstanceTermination", reclaimed=True)

    def _trouble_a_machine(self) -> str:
        if not self._world.cloud.running:
            return ""
        machine_id = self._random.choice(list(self._world.cloud.running))
        guest, seconds = self._world.nodes.guests[machine_id], self._random.choice([60, 500])
        if self._random.random() < 0.25:
            guest.replies_to_lose = 2
            return f"{machine_id} will lose two replies."
        guest.silent = True
        self._world.timeline.after(seconds, lambda: setattr(guest, "silent", False))
        return f"{machine_id} is cut off for {seconds} s."

    def _pull_a_lever(self) -> str:
        daemon, force = self._world.daemon, self._random.random() < 0.25
        if daemon.engine is None or daemon.store.full or not daemon.state.nodes:
            return ""
        node = self._random.choice(list(daemon.state.nodes.values())[-4:])
        levers: list[ApiCall] = [Drain(node.id, force), Hold(node.id), Resume(node.id), Down(force), Up(), Up()]
        lever = self._random.choice(levers)
        if force and isinstance(lever, Drain | Down):
            self._accept_loss(None if isinstance(lever, Down) else node.instance_id or "")
        with suppress(RefusedError):
            daemon.call(lever)
        return f"An operator tries {lever}."

    def _leave_things_about(self) -> str:
        """A volume of ours that outlived its instance, and a volume and an instance that are someone else's."""
        cloud = self._world.cloud
        if not cloud.machines:
            return ""
        order, number = next(iter(cloud.machines.values())).order, len(self._told)
        for name, tags in (("leaked", order.tags), ("theirs", {**order.tags, OWNER_TAG: "another"})):
            cloud.loose_volumes[f"vol-{name}-{number}"] = CloudVolume(f"vol-{name}-{number}", 100, "gp2", tags, True)
        self._others_volumes.add(f"vol-theirs-{number}")
        theirs = replace(order, client_token=f"theirs-{number}", count=1, tags={CLUSTER_TAG: "another"}, user_data=b"")
        with suppress(CloudError):
            cloud.launch(theirs)
        return "A volume is leaked; another cluster starts an instance."
