"""The core in virtual time, checked after every step, with the verbs that tests need."""

from dataclasses import replace

from nodemanager.fleet.commands import Command
from nodemanager.fleet.events import Release, Submit
from nodemanager.fleet.invariants import check_invariants
from nodemanager.fleet.status import status_of
from nodemanager.model.quantities import GIB
from nodemanager.model.requests import Job, Needs
from nodemanager.model.settings import Caps
from nodemanager.simulation.daemon import Fate
from nodemanager.simulation.world import World
from tests.support.sizes import SETTINGS, SIZES, make_setup


def job(request_id, cores=2, scratch=0, ram=0, time_limit=None, **needs):
    """`scratch` and `ram` are GiB."""
    return Job(request_id, Needs(cores, int(ram * GIB), int(scratch * GIB), **needs), time_limit)


def setup_with(sizes=SIZES, caps=Caps(), node_url=SETTINGS.api.node_url, subnets=(), limits=None, **daemon):  # noqa: B008
    settings = replace(
        SETTINGS, daemon=replace(SETTINGS.daemon, caps=caps, **daemon), api=replace(SETTINGS.api, node_url=node_url)
    )
    return make_setup(settings, sizes, subnets=subnets, **({"limits": limits} if limits else {}))


class Scenario(World):
    """Nodes boot in 60 s and stop after 60 s idle; the cloud is listed every 10 s. Takes `setup_with`'s arguments."""

    def __init__(self, **setup):
        super().__init__(setup_with(**setup))
        self.commands: list[tuple[float, Command]] = []
        self._fates = {}
        self.daemon.fate = self._fate_of
        self.daemon.watchers.append(lambda step: check_invariants(self.state))
        self.daemon.start()
        self.run(1)

    @property
    def state(self):
        return self.daemon.state

    @property
    def status(self):
        return status_of(self.state, self.daemon.engine.store_error)

    @property
    def story(self):
        return "\n".join(f"{entry.time:8.1f} {entry.message}" for entry in self.daemon.store.entries)

    def submit(self, request_id, *needs, **more):
        return self.submit_all([job(request_id, *needs, **more)])

    def submit_all(self, jobs):
        return self.daemon.call(Submit(tuple(jobs)))

    def release(self, request_id):
        self.daemon.call(Release(request_id))

    def request(self, request_id):
        return self.state.requests[request_id]

    def reason(self, request_id):
        request = self.request(request_id)
        return (request.state == "waiting" and self.state.waiting_reasons.get(request.needs)) or request.reason

    def node_of(self, request_id):
        return self.state.nodes[self.request(request_id).node]

    def machine_of(self, request_id):
        return self.cloud.machines[self.node_of(request_id).instance_id]

    def guest_of(self, request_id):
        return self.nodes.guests[self.node_of(request_id).instance_id]

    def serve(self, request_id, *needs, **more):
        """Submit a request and return its node once it is ready."""
        self.submit(request_id, *needs, **more)
        self.until_ready(request_id)
        return self.node_of(request_id)

    def until(self, condition, seconds=3600):
        assert self.run_until(condition, seconds), f"not so after {seconds} s:\n{self.story}"

    def until_ready(self, *request_ids, seconds=3600):
        self.until(lambda: all(self.request(name).state == "ready" for name in request_ids), seconds)

    def restart(self, down_for=0):
        self.daemon.crash()
        self.run(down_for)
        self.daemon.start()

    def edit(self, **setup):
        self.edit_config(setup_with(**setup))
        self.run(0)

    def meddle(self, kind, *fates, then=None):
        """The next commands of this kind meet these fates in turn, and those after them the fate `then`."""
        self._fates[kind] = (list(fates), then or Fate())

    def sent(self, kind):
        """The time of each command of this kind."""
        return [time for time, command in self.commands if isinstance(command, kind)]

    def _fate_of(self, command):
        self.commands.append((self.now, command))
        coming, then = self._fates.get(type(command), ([], Fate()))
        return coming.pop(0) if coming else then
