"""Makes a growth's volumes, attaches them, and has them deleted with the instance.

The first call has a stored token, and the others follow a look at the volume, so a crash anywhere is made good.
"""

from dataclasses import replace

from nodemanager.fleet import ratelimit
from nodemanager.fleet.commands import (
    AttachScratchVolume,
    CreateVolume,
    DeleteWithInstance,
    FindScratchVolume,
    GrowthCall,
)
from nodemanager.fleet.disks.unanswered_calls import UNANSWERED_SECONDS
from nodemanager.fleet.events import CallFailed, CallSucceeded
from nodemanager.fleet.growth import outcomes, scheduler_jobs
from nodemanager.fleet.state.rows import Growth, GrowthPart, RetryState
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.cloud import CloudError, Failure
from nodemanager.model.limits import VOLUME_QUOTA_CODES, Action
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import format_seconds

LOOK_SECONDS = 1.0
LONGEST_LOOK_SECONDS = 20.0
ATTACH_SECONDS = 600.0
JOIN_SECONDS = 300.0
REFUSALS_BEFORE_GIVING_UP = 3  # a volume that exists is worth a few tries


def advance(state: State, due: Due) -> None:
    for node_id in due.nodes if state.growths else ():
        growth, node = state.growths.get(node_id), state.nodes.get(node_id)
        if growth is None:
            continue
        if growth.refusal:
            _wind_up(state, growth)
        elif growth.is_ready:
            _watch_joining(state, growth, node)
        elif node is None or not node.in_service:
            outcomes.give_up(state, growth, f"{node_id} has ended")
        elif not _is_wanted(state, node):
            outcomes.give_up(state, growth, "volumes that nobody wants any more are being removed; it grows after that")
            state.growth_retries.drop(node_id)
        elif (deadline := _since(state, growth) + ATTACH_SECONDS) <= state.now:
            waited = format_seconds(ATTACH_SECONDS)
            outcomes.give_up(state, growth, f"the cloud did not attach its volumes within {waited}; it is tried again")
        else:
            state.workqueue.wake_node(node_id, deadline)
            for part in growth.parts:
                _call(state, growth, part)


def created(state: State, event: CallSucceeded, call: CreateVolume) -> None:
    if subject := _subject(state, call):
        growth, part = subject
        _save(state, growth, replace(part, volume_id=event.volumes[0].id))
        _look_again(state, growth, part)


def found(state: State, event: CallSucceeded, call: FindScratchVolume) -> None:
    ratelimit.answered(state, Action.INSPECT)
    if (subject := _subject(state, call)) is None:
        return
    (growth, part), volume = subject, next(iter(event.volumes), None)
    node = state.nodes.get(growth.node)
    if volume is None or growth.refusal or node is None or not node.in_service:
        _look_again(state, growth, part)
        return
    use = next((use for use in volume.uses if use.instance_id == node.instance_id and use.settled), None)
    if volume.failed:
        _look_again(state, growth, part)
        outcomes.give_up(state, growth, f"the cloud failed to make {volume.id}; it is tried again")
    elif use and use.delete_on_termination:
        _save(state, growth, replace(part, ends_with_node=True))
        _look_again(state, growth, part)
    elif use:
        state.commands.append(DeleteWithInstance(growth.id, use.instance_id, part.device))
    elif volume.available and all(each.volume_id for each in growth.parts):
        state.commands.append(AttachScratchVolume(growth.id, volume.id, str(node.instance_id), part.device))
    else:
        _look_again(state, growth, part)


def accepted(state: State, event: CallSucceeded, call: AttachScratchVolume | DeleteWithInstance) -> None:
    if subject := _subject(state, call):
        _look_again(state, *subject, at_once=isinstance(call, DeleteWithInstance))


def failed(state: State, event: CallFailed, call: GrowthCall) -> None:
    error, is_look = event.error, isinstance(call, FindScratchVolume)
    if is_look:
        ratelimit.answered(state, Action.INSPECT, error)
    if (subject := _subject(state, call)) is None:
        return
    growth, part = subject
    failures = state.growth_calls[growth.id, part.device].failures + 1
    retry_at = state.now + ratelimit.retry_delay(state, failures)
    state.growth_calls.put((growth.id, part.device), RetryState(retry_at, failures))
    state.workqueue.touch_node(growth.node)
    if is_look or error.failure is Failure.THROTTLED:
        return
    if error.failure is Failure.UNKNOWN:
        state.growths.put(growth.node, replace(growth, doubted_until=state.now + UNANSWERED_SECONDS))
    elif not (growth.refusal or growth.is_ready) and (not part.volume_id or failures >= REFUSALS_BEFORE_GIVING_UP):
        outcomes.give_up(state, growth, _refusal(call, error))


def _is_wanted(state: State, node: Node) -> bool:
    by_a_request = any(request.wanted_scratch_bytes for request in state.requests_on(node))
    return by_a_request or scheduler_jobs.may_want_more(state, node)


def _call(state: State, growth: Growth, part: GrowthPart) -> None:
    retry = state.growth_calls.get((growth.id, part.device)) or RetryState()
    if part.ends_with_node or retry.in_flight:
        return
    later = retry.retry_at if retry.retry_at > state.now else ratelimit.acquire(state, {Action.INSPECT: 1})
    if later is not None:
        state.workqueue.wake_node(growth.node, later)
        return
    state.growth_calls.put((growth.id, part.device), replace(retry, in_flight=True))
    if part.volume_id:
        state.commands.append(FindScratchVolume(growth.id, part.volume_id))
    else:
        state.commands.append(CreateVolume(growth.id, part.order))


def _wind_up(state: State, growth: Growth) -> None:
    """Once a growth that was given up has no call in flight, take it back, or leave its volumes to the sweeper."""
    retries = (state.growth_calls.get((growth.id, part.device)) for part in growth.parts)
    if growth.calls_ended_at is not None or any(retry and retry.in_flight for retry in retries):
        return
    if growth.doubted_until is None and not any(part.volume_id for part in growth.parts):
        outcomes.take_back(state, growth)
    else:
        state.growths.put(growth.node, replace(growth, calls_ended_at=state.now))
        state.workqueue.touch(Topic.SWEEP)


def _watch_joining(state: State, growth: Growth, node: Node | None) -> None:
    """Wait for the node to take the volumes. They stay with it whatever it says, as it may have written to them."""
    deadline = _since(state, growth) + JOIN_SECONDS
    if node is None or (node.state is NodeState.GONE and not node.vanished):
        outcomes.take_back(state, growth)
    elif deadline > state.now:
        state.workqueue.wake_node(node.id, deadline)
    elif growth.trouble is None:
        trouble = f"{node.id} has not taken up its new volumes in {format_seconds(JOIN_SECONDS)}; see its agent's log"
        state.growths.put(node.id, replace(growth, trouble=trouble))


def _since(state: State, growth: Growth) -> float:
    return max(growth.since, state.cloud_sync.value.watching_since)


def _subject(state: State, call: GrowthCall) -> tuple[Growth, GrowthPart] | None:
    growth = state.growths.get(state.index.node_of_growth.get(call.growth, ""))
    for part in growth.parts if growth else ():
        if isinstance(call, CreateVolume):
            is_its = part.order.client_token == call.order.client_token
        elif isinstance(call, FindScratchVolume):
            is_its = part.volume_id == call.volume_id
        else:
            is_its = part.device == call.device
        if growth and is_its:
            return growth, part
    return None


def _save(state: State, growth: Growth, part: GrowthPart) -> None:
    growth = replace(growth, parts=tuple(part if each.device == part.device else each for each in growth.parts))
    state.growths.put(growth.node, replace(growth, since=state.now) if growth.is_ready else growth)
    if growth.is_ready and (node := state.nodes[growth.node]).warm:  # it has the volumes for life, so is too dear
        state.save_node(replace(node, warm=False))
        state.workqueue.touch(Topic.PLAN)


def _look_again(state: State, growth: Growth, part: GrowthPart, *, at_once: bool = False) -> None:
    seconds = min(LOOK_SECONDS + (state.now - growth.since) / 20, LONGEST_LOOK_SECONDS)
    failures = state.growth_calls[growth.id, part.device].failures
    state.growth_calls.put(
        (growth.id, part.device), RetryState(state.now + (seconds / 5 if at_once else seconds), failures)
    )
    state.workqueue.touch_node(growth.node)


def _refusal(call: GrowthCall, error: CloudError) -> str:
    if isinstance(call, CreateVolume):
        what = "make a volume"
    elif isinstance(call, AttachScratchVolume):
        what = "attach a volume"
    else:
        what = "have a volume deleted with its instance"
    if error.failure is Failure.DENIED:
        cure = "give the daemon the policy that `nodemanager iam-policy` now prints"
    elif error.code == "AttachmentLimitExceeded":
        cure = "detach something from the instance, or submit a new request for more"
    elif error.failure is Failure.QUOTA or error.code in VOLUME_QUOTA_CODES:
        cure = "raise the account's EBS quota, or delete volumes"
    else:
        cure = "it is tried again"
    return f"the cloud refused to {what} ({error}); {cure}"
