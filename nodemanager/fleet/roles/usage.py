"""Works out the roles' usage, terms and shares from the state's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from nodemanager.fleet.provisioning import warm_targets
from nodemanager.fleet.state.state import State
from nodemanager.model.budgets import is_covered
from nodemanager.model.nodes import Node
from nodemanager.model.quota import Amounts, Quota
from nodemanager.model.roles import is_within, lineage
from nodemanager.planning.fair_share import Shares, Terms
from nodemanager.planning.identity import ByIdentity
from nodemanager.planning.offers import smallest_shape
from nodemanager.planning.promises import Promises
from nodemanager.planning.usage import FLEET, NOTHING, Usage, charge, limit_passed


def terms_of(state: State) -> Terms:
    """Return the terms that are in force. A guarantee lapses while a budget over its role is spent."""
    quotas = state.quotas.copy()
    if state.spent_budgets:
        quotas.update(_lapsed(ByIdentity(quotas.values()), frozenset(state.spent_budgets)))
    return Terms(state.weights.copy(), quotas, state.granted_at.copy())


@lru_cache(maxsize=1)  # `Shares` too caches by the identity of quotas
def _lapsed(quotas: ByIdentity[Quota], spent: frozenset[str]) -> dict[str, Quota]:
    return {quota.role: replace(quota, guarantee=Amounts()) for quota in quotas if is_covered(quota.role, spent)}


def shares_of(state: State) -> Shares:
    return Shares(state.policy.caps, terms_of(state), state.index.usage_of)


def reserved_usage(state: State, but_for_pool: str | None = None) -> dict[str, Usage]:
    """Return the usage, by branch, of the nodes that are to be kept warm."""
    usage: dict[str, Usage] = {}
    for (role, size), count in warm_targets.all_wanted(state).items():
        charge(usage, role, smallest_shape(state.setup.sizes_by_id[size]), count)
    return warm_targets.charge_pools(state, usage, but_for_pool)


@contextmanager
def promises(state: State) -> Iterator[Promises]:
    """Lend the shares that the roles would have with only the nodes that are to be kept warm.

    Guarantees that have lapsed for lack of money count too, as they will return.
    """
    shares = state.index.roles.promised(state.setup)
    with shares.with_nodes(list(warm_targets.pools_nodes(state))):
        yield shares


def nodes_within(state: State, scope: str) -> list[Node]:
    """Return the nodes, other than gone ones, of a role and its descendants or of the whole fleet."""
    by_role = state.index.nodes_of_role
    roles = [role for role in by_role if role.startswith(scope) and (scope == FLEET or is_within(role, scope))]
    return state.nodes_named(chain.from_iterable(map(by_role.__getitem__, roles)))


def above_limit(state: State, role: str) -> str | None:
    for quota in filter(None, map(state.quotas.get, lineage(role))):
        if limit := limit_passed(state.index.usage_of.get(quota.role, NOTHING), quota.limit):
            return f"role {quota.role} is above its limit {limit}"
    return None
