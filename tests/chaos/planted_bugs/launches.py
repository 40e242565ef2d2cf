"""Bugs in launching nodes, and in backing off from launches that fail."""

from nodemanager.fleet import restart
from nodemanager.fleet.backoff import backoff, restrictions
from nodemanager.fleet.provisioning import launch_order, launches
from tests.chaos.planted_bugs.bug import Bug

BUGS = [
    Bug(
        "a new token on each retry",
        launches.send,
        right="StartInstances(launch.id, launch.order)",
        wrong="StartInstances(launch.id, replace(launch.order, client_token=state.random.randbytes(8).hex()))",
        finding="double launch",
        seed=48,
    ),
    Bug(
        "a time-out taken for a refusal",
        launches.failed,
        right="error.failure is Failure.UNKNOWN or len",
        wrong="len",
        finding="the stored state doesn't count it",
        seed=7,
    ),
    Bug(
        "a restart forgets that a call was under way",
        restart.started,
        right="calling=False, unsure_at=state.now",
        wrong="calling=False",
        finding="the stored state doesn't count it",
        seed=61,
    ),
    Bug(
        "a launch is tagged for the wrong role",
        launch_order.tags_of,
        right="ROLE_TAG: role",
        wrong="ROLE_TAG: role.partition('/')[0]",
        finding="is on another role's node",
        seed=8,
    ),
    Bug(
        "a failure holds back smaller shapes too",
        backoff._shape_failed,
        right="if shape.scratch_bytes > size.scratch_bytes else 0",
        wrong="* 0",
        finding="is starved by requests that can't",
        seed=6,
        phase="siege",
    ),
    Bug(
        "the quota of volumes holds back nodes with any volume",
        restrictions._scope_of,
        right="key.gib, key.volume_type",
        wrong="0, key.volume_type",
        finding="is starved by requests that can't",
        seed=175,
        phase="siege",
    ),
    Bug(
        "a breaker covers the whole fleet",
        restrictions._scope_of,
        right="_in_common(state, lineup)",
        wrong="_in_common(state, lineup) and Scope(frozenset(setup.sizes_by_id))",
        finding="is starved by requests that can't",
        seed=11,
        phase="siege",
    ),
    Bug(
        "a failed boot is tried again at once",
        backoff.boot_failed,
        right="size_failed(state, launch, how)",
        wrong="pass",
        finding="nodes are wasted without end",
        seed=27,
        phase="siege",
    ),
]
