"""Sends stored launches, and settles each one: by a reply, by a definite refusal, or by listings."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from nodemanager.fleet import ratelimit
from nodemanager.fleet.backoff import backoff
from nodemanager.fleet.commands import StartInstances
from nodemanager.fleet.events import CallFailed, CallSucceeded
from nodemanager.fleet.nodes.instances import empty_slots, observe
from nodemanager.fleet.provisioning import warm_targets
from nodemanager.fleet.requests.binding import evict
from nodemanager.fleet.roles.usage import above_limit, shares_of
from nodemanager.fleet.state.rows import Launch
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.cloud import Failure
from nodemanager.model.limits import Action
from nodemanager.model.quantities import format_seconds
from nodemanager.planning.fair_share import Shares
from nodemanager.planning.usage import cap_passed

# A new instance can be missing from listings for minutes. After this long, its absence is believed.
SETTLE_SECONDS = 300.0
# A cloud doesn't remember a client token for ever, so an old launch is settled by listings alone.
RETRY_SECONDS = 900.0


def send(state: State, due: Due) -> None:
    if Topic.LAUNCH not in due.topics or state.cloud_sync.value.listed_at is None:
        return
    commit = state.planning.value.commit
    for launch_id in list(state.index.unsettled):
        launch = state.launches[launch_id]
        if commit and launch_id == commit.open_launch:
            continue
        if launch.calling or launch.order is None or not _may_be_sent(state, launch):
            continue
        later = ratelimit.acquire(state, {Action.LAUNCH: 1, Action.LAUNCHED_INSTANCES: launch.order.count})
        if later is not None:
            state.workqueue.wake(Topic.LAUNCH, later)
            return
        state.save_launch(replace(launch, calling=True, attempts=launch.attempts + 1))
        state.commands.append(StartInstances(launch.id, launch.order))


def review(state: State, due: Due) -> None:
    """Settle what a listing has decided, and call off what should no longer be sent."""
    if Topic.REVIEW_LAUNCHES not in due.topics:
        return
    listed_at = state.cloud_sync.value.listed_before_at  # one listing alone may be wrong
    shares = cache(partial(shares_of, state))  # the same for every launch, until one is settled
    for launch_id in reversed(list(state.index.unsettled)):  # where a cap is passed, the newest gives way
        launch = state.launches[launch_id]
        if launch.calling:
            continue
        if launch.unsure_at is None:
            _call_off_if_unwanted(state, launch, shares)
        elif not empty_slots(state, launch):
            _settle(state, launch, "")
        elif listed_at is not None and listed_at >= launch.unsure_at + SETTLE_SECONDS:
            # Listings work, so the fault may lie with this shape alone, and it must not keep its place for ever.
            if launch.attempts > 1 and launch.order and len(empty_slots(state, launch)) == launch.order.count:
                backoff.size_failed(state, launch, f"got no answer to {launch.attempts} launch calls")
            _settle(
                state, launch, f"no instance appeared within {format_seconds(SETTLE_SECONDS)} of an unanswered launch"
            )
        if launch_id not in state.index.unsettled:
            shares.cache_clear()


def accepted(state: State, event: CallSucceeded, call: StartInstances) -> None:
    launch = state.launches[call.launch]
    ratelimit.answered(state, Action.LAUNCH)
    backoff.launch_accepted(state, launch)
    for instance in event.instances:
        observe(state, instance, launch)
    _settle(state, launch, f"the cloud gave only {len(event.instances)} of the {call.order.count} nodes asked for")


def failed(state: State, event: CallFailed, call: StartInstances) -> None:
    launch, error = replace(state.launches[call.launch], calling=False), event.error
    ratelimit.answered(state, Action.LAUNCH, error)
    if error.failure is Failure.UNKNOWN or len(empty_slots(state, launch)) < call.order.count:
        launch = replace(launch, unsure_at=state.now)
    # A refused retry says nothing about the call before it, which may have worked.
    if launch.unsure_at is None and error.failure is not Failure.THROTTLED:
        backoff.launch_refused(state, launch, error)
        _forget(state, launch, f"the cloud refused its launch ({error})")
        return
    state.save_launch(replace(launch, retry_at=state.now + ratelimit.retry_delay(state, launch.attempts + 1)))
    what = "was throttled" if launch.unsure_at is None else "may or may not have worked"
    if launch.attempts.bit_count() == 1:  # ever more rarely, so that an outage doesn't flood the journal
        message = f"{launch.id} {what} ({error}); the same call will be made again."
        state.record("launch.retrying", message, launch, warning=True)
    if error.failure is Failure.UNKNOWN:
        state.cloud_sync.set(replace(state.cloud_sync.value, next_listing_at=state.now))
    state.workqueue.touch(Topic.LAUNCH, Topic.REVIEW_LAUNCHES, Topic.LIST)


def _may_be_sent(state: State, launch: Launch) -> bool:
    if launch.retry_at > state.now:
        state.workqueue.wake(Topic.LAUNCH, launch.retry_at)
        return False
    shares = partial(shares_of, state)
    if launch.unsure_at is None:
        return not _call_off_if_unwanted(state, launch, shares)
    return state.now < launch.created_at + RETRY_SECONDS and not _forbidden(state, launch, shares)


def _call_off_if_unwanted(state: State, launch: Launch, shares: Callable[[], Shares]) -> bool:
    """Cancel the launch if it should no longer be sent. It must be known to have started nothing."""
    because = _forbidden(state, launch, shares) or backoff.obstacle(state, launch) or _outdated(state, launch)
    if because:
        state.record("launch.cancelled", f"{launch.id} is called off because {because}.", launch)
        _forget(state, launch, f"its launch was called off: {because}")
    return because is not None


def _forbidden(state: State, launch: Launch, shares: Callable[[], Shares]) -> str | None:
    if state.metadata.value.paused:
        return "an operator has paused launching"
    if cap := cap_passed(state.index.usage, state.policy.caps):
        return f"the fleet is above the cap {cap}"
    if excess := above_limit(state, launch.role):
        return excess
    size = state.setup.sizes_by_id.get(launch.shape.size)
    if size and size.max_nodes is not None and state.index.nodes_of_size.count(size.id) > size.max_nodes:
        return f"size {size.id} is above its max_nodes = {size.max_nodes}"
    return _guaranteed_to_others(state, launch, shares)


def _guaranteed_to_others(state: State, launch: Launch, shares_now: Callable[[], Shares]) -> str | None:
    """Say why the launch would take room that is guaranteed to other roles, if it would.

    Its plan has checked this already, unless the terms or the caps may have changed since.
    """
    if not state.quotas or launch.created_at > max(state.planning.value.changed_at, state.cloud_sync.value.started_at):
        return None
    shares = shares_now()
    shares.add(launch.role, launch.shape, -(count := len(empty_slots(state, launch))))
    bound = shares.obstacle(launch.role, launch.shape, count)
    shares.add(launch.role, launch.shape, count)
    return bound.reason if bound and count else None


def _outdated(state: State, launch: Launch) -> str | None:
    size = state.setup.sizes_by_id.get(launch.shape.size)
    if size is None or state.setup.recipes[size.id] != launch.recipe:
        return f"size {launch.shape.size} has changed"
    unused = [node for node in empty_slots(state, launch) if node.id not in state.index.requests_by_node]
    if any(warm_targets.is_spare(state, node) for node in unused):
        return "a node in it is no longer needed"
    return None


def _settle(state: State, launch: Launch, because: str) -> None:
    """Give up the slots that no instance has filled. Their requests are planned again."""
    for node in reversed(empty_slots(state, launch)):  # each goes to the front of the queue
        evict(state, node, because)
        state.record("node.cancelled", f"{node.id} was not launched: {because}.", node)
        state.nodes.drop(node.id)
        state.workqueue.touch(Topic.PLAN)
    state.save_launch(replace(launch, order=None, calling=False))


def _forget(state: State, launch: Launch, because: str) -> None:
    _settle(state, launch, because)
    state.launches.drop(launch.id)
    state.early_reports.drop(launch.id)
