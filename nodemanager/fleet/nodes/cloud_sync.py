"""Lists the cloud's instances and reconciles the state with them. One that a listing lacks is looked up by id."""

from dataclasses import replace

from nodemanager.fleet import ratelimit
from nodemanager.fleet.commands import FindInstance, ListInstances
from nodemanager.fleet.events import CallFailed, CallSucceeded
from nodemanager.fleet.nodes.instances import is_news, observe, vanish
from nodemanager.fleet.state.rows import Listing
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.cloud import Failure
from nodemanager.model.limits import Action
from nodemanager.model.nodes import Node, NodeState

ABSENCE_SECONDS = 300.0
SEARCH_AGAIN_SECONDS = 60.0
UNCHANGED_PER_WORK = 50  # so many instances with no news take as long as one with
_WITH_INSTANCE = (NodeState.BOOTING, NodeState.READY, NodeState.DRAINING, NodeState.TERMINATING)


def poll(state: State, due: Due) -> None:
    if Topic.LIST not in due.topics or state.listing.value.is_under_way:
        return
    at = state.cloud_sync.value.next_listing_at
    later = at if at > state.now else ratelimit.acquire(state, {Action.LIST: 1})
    if later is not None:
        state.workqueue.wake(Topic.LIST, later)
        return
    state.listing.set(Listing(is_under_way=True))
    state.cloud_sync.set(
        replace(state.cloud_sync.value, asked_at=state.now, next_listing_at=state.now + state.policy.poll_time)
    )
    state.commands.append(ListInstances(state.setup.settings.cloud.cluster))


def listed(state: State, event: CallSucceeded, call: ListInstances) -> None:
    ratelimit.answered(state, Action.LIST)
    state.listing.set(Listing(True, event.instances))
    carry_on(state)


def carry_on(state: State) -> None:
    """Go through the next part of the listing. It counts as a listing only once all of it has been seen."""
    listing, work = state.listing.value, 0.0
    for number in range(listing.seen, len(listing.instances)):
        if work >= state.setup.work_per_step:
            state.listing.set(replace(listing, seen=number))
            return
        if is_news(state, listing.instances[number]):
            observe(state, listing.instances[number])
            work += 1
        else:
            work += 1 / UNCHANGED_PER_WORK
    _complete(state, {instance.id for instance in listing.instances})


def _complete(state: State, listed_ids: set[str]) -> None:
    before = state.cloud_sync.value
    _listing_ended(state, None)
    state.cloud_sync.set(replace(state.cloud_sync.value, listed_at=before.asked_at, listed_before_at=before.listed_at))
    if before.error:
        state.record("cloud.listed", "The cloud can be listed again.")
    _note_missing(state, listed_ids, before.asked_at)
    state.workqueue.touch(Topic.REVIEW_LAUNCHES)
    if not before.has_listed:  # much has been waiting for this
        state.workqueue.touch(Topic.PLAN, Topic.LAUNCH, Topic.CAPS)
        for node in state.nodes.values():
            if node.idle_since is not None or node.state is NodeState.TERMINATING:  # no other could be stopped
                state.workqueue.touch_node(node.id)
    if state.index.unsettled:
        state.workqueue.touch(Topic.LAUNCH)


def listing_failed(state: State, event: CallFailed, call: ListInstances) -> None:
    if state.cloud_sync.value.error is None:
        state.record("cloud.unlisted", f"The cloud can't be listed ({event.error}).", warning=True)
    _listing_ended(state, str(event.error))
    if event.error.failure is Failure.THROTTLED:
        ratelimit.answered(state, Action.LIST, event.error)


def search(state: State, due: Due) -> None:
    for node in state.nodes_named(due.nodes):
        if not (
            node.instance_id and _long_missing(state, node) and ratelimit.retry_is_due(state, state.searches, node.id)
        ):
            continue
        if ratelimit.start_calls(state, state.searches, [node.id], {Action.INSPECT: 1}):
            state.commands.append(FindInstance(node.instance_id))


def found(state: State, event: CallSucceeded, call: FindInstance) -> None:
    ratelimit.answered(state, Action.INSPECT)
    if node := state.node_of(call.instance_id):
        ratelimit.finish_call(state, state.searches, node.id, SEARCH_AGAIN_SECONDS)
        if event.instances:
            observe(state, event.instances[0])
        elif _long_missing(state, node) and not _heard_lately(state, node):
            vanish(state, node)


def search_failed(state: State, event: CallFailed, call: FindInstance) -> None:
    ratelimit.answered(state, Action.INSPECT, event.error)
    if node := state.node_of(call.instance_id):
        ratelimit.finish_call(state, state.searches, node.id, SEARCH_AGAIN_SECONDS)


def _listing_ended(state: State, error: str | None) -> None:
    state.listing.set(Listing())
    state.cloud_sync.set(replace(state.cloud_sync.value, error=error))
    state.metadata.set(replace(state.metadata.value, alive_at=state.now))
    state.workqueue.touch(Topic.LIST)


def _note_missing(state: State, listed_ids: set[str], asked_at: float) -> None:
    known = state.index.node_of_instance
    for node in state.nodes_named(known[instance_id] for instance_id in sorted(known.keys() - listed_ids)):
        if node.state in _WITH_INSTANCE and (node.launched_at or 0) <= asked_at:
            if node.id not in state.missing_since:
                state.missing_since.put(node.id, asked_at)
            state.workqueue.touch_node(node.id)


def _long_missing(state: State, node: Node) -> bool:
    since, listed_at = state.missing_since.get(node.id), state.cloud_sync.value.listed_at
    if since is None or listed_at is None:
        return False
    if node.orphaned_at is None:
        return listed_at >= since + ABSENCE_SECONDS
    # An orphan's absence is expected, but one whose launch was long delayed may just be too new to be listed.
    return listed_at >= max(since, (node.launched_at or 0) + ABSENCE_SECONDS)


def _heard_lately(state: State, node: Node) -> bool:
    heartbeat = state.heartbeats.get(node.id)
    return heartbeat is not None and state.now < heartbeat.heard_at + state.policy.silence_timeout
