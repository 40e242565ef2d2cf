"""`down` with no daemon: the state, if there is one, says what may be stopped, and the cluster's tag what exists."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from random import SystemRandom
from typing import NoReturn

from nodemanager.actors.clock import Clock
from nodemanager.cloud.ec2.catalog.describe import fetch_account
from nodemanager.cloud.ec2.cluster_scoped import ClusterScopedCloud
from nodemanager.cloud.ec2.session import AwsSession
from nodemanager.cloud.interface import Cloud
from nodemanager.fleet.engine import Engine, StoreError
from nodemanager.fleet.events import Down
from nodemanager.fleet.schedulers.members import may_have_joined
from nodemanager.fleet.setup import Setup
from nodemanager.fleet.state.state import State
from nodemanager.model.cloud import LAUNCH_TAG, OWNER_TAG, CloudError, CloudVolume, Failure, Instance, InstanceState
from nodemanager.model.disks import Copy
from nodemanager.model.growth import GROWTH_TAG, unclaimed_growth_volumes
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.owners import Owner
from nodemanager.model.quantities import counted
from nodemanager.model.settings import CloudSettings, Settings
from nodemanager.model.still_billing import BillingInstance, BillingVolume, StillBilling
from nodemanager.model.volumes import VOLUME_TYPES, Profile, Volume
from nodemanager.store.lock import LockedError
from nodemanager.store.sqlite import FILE_NAME, ForeignStateError, SqliteStore

_BATCH = 100
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0
_PASSING = (Failure.THROTTLED, Failure.UNKNOWN)
_BEHIND = (
    "the state lacks a node that it launched, as a backup would, so a node that it has as idle may be busy and none "
    "was stopped; start the daemon, which hears the nodes and stops those that are idle"
)


class TeardownError(Exception):
    """Raised when it would be unsafe to go on. Nothing has been changed."""


def tear_down(
    settings: Settings, *, force: bool, other_owners: bool, timeout: float, confirm: Callable[[str, str, str], None]
) -> StillBilling:
    """Stop the fleet with the state locked, so that no daemon starts. Raises TeardownError or CloudError.

    `confirm` is given the cluster, the region and the account before anything is changed, and may raise.
    """
    cloud, session = settings.cloud, AwsSession(settings.cloud)
    fenced, account = ClusterScopedCloud(session), cache(partial(fetch_account, session))
    agree = cache(lambda: confirm(cloud.cluster, cloud.region, account()))
    with ExitStack() as stack:
        try:
            store = stack.enter_context(closing(_open_store(settings)))
            _check_place(store, cloud, account)
            agree()
            is_old = not force and _is_behind(store, fenced, cloud.cluster)
            down = Down(force, other_owners=other_owners, trust_state=not is_old)
            state, warnings = _store_pause(settings, store, down), [_BEHIND] if is_old else []
        except StoreError as error:
            agree()
            state, is_old, warnings = None, False, [_without_state(error, force)]
        teardown = Teardown(fenced, cloud.cluster, state, force, other_owners)
        remains = teardown.remains(teardown.run(timeout), warnings)
        return replace(remains, complete=remains.complete and not is_old, account=account())


def _open_store(settings: Settings) -> SqliteStore:
    directory = settings.daemon.state_dir
    try:
        (directory / FILE_NAME).stat()  # opening it would make one
    except OSError as error:
        raise StoreError(f"there is no usable state in {directory} ({error.strerror})") from None
    try:
        return SqliteStore(directory)
    except LockedError:
        raise TeardownError(
            f"a running nodemanager has locked the state in {directory}, so nothing was stopped; "
            "give its address with --url, or end that process and run this again"
        ) from None


def _check_place(store: SqliteStore, cloud: CloudSettings, account: Callable[[], str]) -> None:
    """Refuse a state that belongs elsewhere, even with `force`: another account may have a cluster of this name."""
    try:
        store.check({"cluster": cloud.cluster, "region": cloud.region, "endpoint": cloud.endpoint_url or "AWS"})
        store.check({"account": account()})
    except ForeignStateError as error:
        raise TeardownError(f"nothing was stopped, as {error}") from None


def _is_behind(store: SqliteStore, cloud: Cloud, cluster: str) -> bool:
    """Whether the cloud shows that the state is an old copy: it has an instance of a launch that the state lacks."""
    rows = store.load()
    owners = {register.owner for register in rows["register"].values()}
    known = {node.instance_id for node in rows["nodes"].values() if node.launch}
    try:
        instances = cloud.list_instances(cluster)
    except CloudError:
        return False  # the pause is still worth storing, and the next listing reports the cause
    return any(
        each.tags.get(OWNER_TAG) in owners and each.tags.get(LAUNCH_TAG) not in rows["launches"]
        for each in instances
        if each.id not in known and each.state is not InstanceState.TERMINATED
    )


def _without_state(error: StoreError, force: bool) -> str:
    if force:
        return f"{error}, so no pause is stored: a daemon that has this cluster's state may launch again"
    return f"{error}, so it is not known which nodes are idle, or whose they are, and none was stopped"


@dataclass(frozen=True)
class _SetupAsStored(Setup):
    """A setup with no sizes, as they may no longer resolve, under which no stored node counts as drifted."""

    nodes: Sequence[Node] = ()

    @cached_property
    def recipes(self) -> dict[str, str]:
        return {node.shape.size: node.recipe for node in self.nodes if node.accepts_work and node.in_service}


def _never_launch(*_: object) -> NoReturn:
    raise AssertionError("a paused fleet launches nothing")


def _store_pause(settings: Settings, store: SqliteStore, down: Down) -> State:
    """Store that launching is paused. The core gets no listing, so it stores no cloud call as made."""
    nodes = list(store.load()["nodes"].values())
    engine = Engine(_SetupAsStored(settings, (), _never_launch, nodes=nodes), store, SystemRandom())
    engine.step([down], *Clock().read_wall())
    if engine.store_error:
        raise StoreError(engine.store_error)
    return engine.state


@dataclass
class Teardown:
    """Removes what the cloud lists under the cluster's tag, which no imported disk has."""

    cloud: Cloud
    cluster: str
    state: State | None
    force: bool
    other_owners: bool = False
    _instances: list[Instance] = field(default_factory=list)
    _volumes: list[CloudVolume] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)
    _ended_launches: set[str | None] = field(default_factory=set)
    _accepted: set[str] = field(default_factory=set)
    _refused: dict[str, str] = field(default_factory=dict)

    def run(self, timeout: float) -> bool:
        """List, remove and list again. Returns True if nothing is left to wait for."""
        deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE_SECONDS
        self._look()
        while self._is_under_way():
            try:
                self._act()
                time.sleep(pause)
                self._look()
            except CloudError as error:
                if error.failure not in _PASSING or time.monotonic() >= deadline:
                    raise
                time.sleep(pause)
            if time.monotonic() >= deadline:
                break
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        return not self._is_under_way()

    def remains(self, settled: bool, warnings: Sequence[str]) -> StillBilling:
        left = {instance.id for instance in self._instances} | {volume.id for volume in self._volumes}
        # With no state, what is spared may well be the user's own.
        undecided = self.state is None and not all(map(self._is_forced, self._instances))
        gone = self._accepted - left
        return StillBilling(
            paused=self.state is not None,
            complete=settled and not undecided and not self._refused,
            stopped=tuple(sorted(gone & self._seen)),
            deleted=tuple(sorted(gone - self._seen)),
            instances=tuple(map(self._billing_instance, self._instances)),
            volumes=tuple(map(self._billing_volume, self._volumes)),
            warnings=(*warnings, *self._warnings()),
        )

    def _look(self) -> None:
        listed = self.cloud.list_instances(self.cluster)
        self._seen |= {instance.id for instance in listed}
        self._instances = [instance for instance in listed if instance.state is not InstanceState.TERMINATED]
        self._ended_launches |= {instance.tags.get(LAUNCH_TAG) for instance in self._doomed_instances()}
        try:
            self._volumes = self.cloud.list_volumes(self.cluster)
        except CloudError as error:
            if error.failure in _PASSING:
                raise
            self._refused["listing volumes"] = str(error)  # no reason to leave instances running

    def _act(self) -> None:
        unasked = [instance.id for instance in self._doomed_instances() if instance.id not in self._accepted]
        for start in range(0, len(unasked), _BATCH):
            self._ask(self.cloud.terminate, unasked[start : start + _BATCH])
        for volume in self._doomed_volumes():
            if volume.id not in self._accepted:
                self._ask(lambda ids: self.cloud.delete_volume(ids[0]), [volume.id])

    def _ask(self, call: Callable[[Sequence[str]], None], ids: Sequence[str]) -> None:
        try:
            call(ids)
            self._accepted.update(ids)
        except CloudError as error:
            if error.failure in _PASSING:
                raise
            if len(ids) > 1:  # one protected instance fails the whole call
                for one in ids:
                    self._ask(call, [one])
            elif error.failure is not Failure.NOT_FOUND:
                self._refused[ids[0]] = str(error)

    def _is_under_way(self) -> bool:
        # A volume goes a little after its instance.
        ended = self._wholly_ended_launches()
        going = any(not volume.available and volume.tags.get(LAUNCH_TAG) in ended for volume in self._volumes)
        # One that was added to a node can be deleted only once it is made, or has come off an instance that ended.
        left = {instance.id for instance in self._instances}
        added = (volume for volume in self._volumes if GROWTH_TAG in volume.tags and self._is_forced(volume))
        coming_loose = any(
            volume.creating or any(use.instance_id in self._seen - left for use in volume.uses) for volume in added
        )
        return going or coming_loose or bool(self._doomed_instances() or self._doomed_volumes())

    def _wholly_ended_launches(self) -> set[str | None]:
        return self._ended_launches - {instance.tags.get(LAUNCH_TAG) for instance in self._instances} - {None}

    def _doomed_instances(self) -> list[Instance]:
        return [each for each in self._instances if self._is_doomed(each) and each.id not in self._refused]

    def _is_doomed(self, instance: Instance) -> bool:
        node = self._node(instance)
        return self._is_forced(instance) or (node is not None and node.state is NodeState.TERMINATING)

    def _is_forced(self, found: Instance | CloudVolume) -> bool:
        return self.force and (self.other_owners or not self._owner.is_anothers(found))

    @cached_property
    def _owner(self) -> Owner:
        return Owner.of(self.state.metadata.value.owner, self.state.nodes.values()) if self.state else Owner()

    def _doomed_volumes(self) -> list[CloudVolume]:
        loose = (volume for volume in self._volumes if volume.available and LAUNCH_TAG in volume.tags)
        ended, strays = self._wholly_ended_launches(), self._strays()
        doomed = (volume for volume in loose if volume.id in strays or self._is_doomed_volume(volume, ended))
        return [volume for volume in doomed if volume.id not in self._refused]

    def _strays(self) -> set[str]:
        """The volumes that were on their way to a node that has ended, even under a state that has since been lost."""
        if self.state is None:
            return set()
        running = {instance.tags.get(LAUNCH_TAG) for instance in self._instances}
        imported = {disk.spec.volume_id for disk in self.state.disks.values()}
        left = [each for each in self._volumes if each.tags.get(LAUNCH_TAG) not in running and each.id not in imported]
        return unclaimed_growth_volumes(left, self._seen)

    def _is_doomed_volume(self, volume: CloudVolume, ended_launches: set[str | None]) -> bool:
        """Without force, only a volume that was being added to a node which has now been stopped is deleted."""
        was_being_added = GROWTH_TAG in volume.tags and volume.tags[LAUNCH_TAG] in ended_launches
        return self._is_forced(volume) or (was_being_added and not self._owner.is_anothers(volume))

    def _node(self, instance: Instance) -> Node | None:
        return self.state.node_of(instance.id) if self.state else None

    def _billing_instance(self, instance: Instance) -> BillingInstance:
        node = self._node(instance)
        price = node.shape.instance_price if node and node.launch else None
        if instance.state is InstanceState.STOPPED:
            price = 0.0
        node_id, reason = node.id if node else None, self._why_left(instance, node)
        other_owner = self._owner.is_anothers(instance)
        return BillingInstance(instance.id, node_id, instance.instance_type, instance.state, price, reason, other_owner)

    def _why_left(self, instance: Instance, node: Node | None) -> str:
        if instance.id in self._refused:
            return "The cloud refused to stop it."
        if self._is_doomed(instance) or instance.state is InstanceState.SHUTTING_DOWN:
            return "It is still being stopped."
        if self._owner.is_anothers(instance):
            return "It has another owner's tag." if self.state else "With no state, its owner counts as another."
        if self.state is None or node is None or node.launch is None:
            return "It is unknown, and may be busy."
        if requests := len(self.state.requests_on(node)):
            return f"It has {counted(requests, 'request')}."
        if node.held:
            return "It is held."
        if may_have_joined(node):
            scheduler = self.state.setup.scheduler_name
            return f"It may be running {scheduler}'s jobs; only the daemon can see it out of {scheduler}."
        return "It may have work that the state doesn't know."

    def _billing_volume(self, volume: CloudVolume) -> BillingVolume:
        profile = self._profile(volume)
        price = profile.hourly_price(volume.size_gib) if profile else None
        about = volume.id, None, volume.size_gib, volume.volume_type, bool(volume.uses)
        return BillingVolume(*about, price, self._is_anothers_scratch(volume))

    def _is_anothers_scratch(self, volume: CloudVolume) -> bool:
        on_ours = any(use.instance_id in self._owner.instance_ids for use in volume.uses)
        return LAUNCH_TAG in volume.tags and self._owner.is_anothers(volume) and not on_ours

    def _planned_profiles(self, volume: CloudVolume) -> Iterator[Profile]:
        """The profiles of the state's volumes of this size: its launch's, its node's added ones, and its growth's."""
        state = self.state
        if state is None or volume.tags.get(OWNER_TAG) != state.metadata.value.owner:
            return
        launch = state.launches.get(volume.tags.get(LAUNCH_TAG, ""))
        made: list[Volume | Copy] = [*launch.shape.volumes, *launch.shape.copies] if launch else []
        for node in filter(None, (state.node_of(use.instance_id) for use in volume.uses)):
            made += node.added_volumes
        yield from (each.profile for each in made if each.size_gib == volume.size_gib)
        growths = (growth for growth in state.growths.values() if growth.id == volume.tags.get(GROWTH_TAG))
        yield from (growth.parts[0].order.profile for growth in growths)

    def _profile(self, volume: CloudVolume) -> Profile | None:
        """Return the profile that the volume was made with, or else one at list prices."""
        for profile in self._planned_profiles(volume):
            if profile.volume_type == volume.volume_type:
                return profile
        if volume.volume_type not in VOLUME_TYPES:
            return None
        return Profile(volume_type=volume.volume_type, iops=volume.iops, throughput=volume.throughput)

    def _warnings(self) -> Iterator[str]:
        for what, error in self._refused.items():
            yield f"{what}: the cloud refused ({error})"
        nodes = self.state.nodes.values() if self.state else ()
        if unseen := sum(node.state is not NodeState.GONE and node.instance_id not in self._seen for node in nodes):
            yield (
                f"the state has {counted(unseen, 'node')} that no listed instance is matched to; "
                "a new instance can be missing from listings for minutes, so run this again later"
            )
        growths = self.state.growths.values() if self.state else ()
        unfinished = (part for growth in growths if not growth.refusal for part in growth.parts)
        if missing := sum(part.volume_id is None for part in unfinished):
            yield (
                f"{counted(missing, 'volume')} had been asked for when the daemon stopped; "
                "a new volume can be missing from listings for minutes, so run this again later"
            )
