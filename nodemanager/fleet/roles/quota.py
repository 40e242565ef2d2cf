"""Changes weights and quota. Each change is checked whole before any of it is made."""

from nodemanager.fleet.events import Refusal, RefusedError, RemoveQuota, SetQuota, SetWeights
from nodemanager.fleet.roles import claims
from nodemanager.fleet.roles.depth import check_depth
from nodemanager.fleet.roles.usage import promises
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.quota import DEFAULT_WEIGHT, Amounts, Quota
from nodemanager.model.roles import any_matches, lineage, parent_of
from nodemanager.planning.fair_share import Shares
from nodemanager.planning.usage import FLEET, NOTHING, Usage, cap_passed, describe, levels, limit_passed

MAX_ROLES_WITH_TERMS = 20_000  # for weights, and again for quota


def set_weights(state: State, event: SetWeights) -> None:
    changed = {
        role: weight for role, weight in event.weights.items() if weight != (state.weights.get(role) or DEFAULT_WEIGHT)
    }
    check_depth(state, changed)
    _require_space(len(state.weights) + sum(role not in state.weights for role in changed), "weight")
    for role, weight in changed.items():
        if weight == DEFAULT_WEIGHT:
            state.weights.drop(role)
        else:
            state.weights.put(role, weight)
        state.record("weight.set", f"Role {role} now has weight {weight:g}.", role, principal=event.principal)
    if changed:
        claims.reconsider(state)


def set_quota(state: State, event: SetQuota) -> bool:
    old = state.quotas.get(event.quota.role)
    quota = event.quota.applied_to(old)
    if quota is None:
        if old:
            remove_quota(state, RemoveQuota(old.role, event.principal))
        return False
    limits = dict(levels(quota.limit))
    for place, least in levels(quota.guarantee):
        if least > limits.get(place, least):
            message = f"The guarantee {describe(place, least)} is above the limit {describe(place, limits[place])}."
            raise RefusedError(Refusal.INVALID, message)
    if quota == old:
        return False
    check_depth(state, (quota.role,))
    _check_authority(state, quota, event.roles)
    _require_space(len(state.quotas) + (old is None), "quota")
    conflict = _above_use(state, quota) or _overpromised(state, quota)
    if conflict and not event.force:
        raise RefusedError(Refusal.CONFLICT, f"{conflict}; with force it is set all the same, and no job is killed.")
    state.quotas.put(quota.role, quota)
    message = f"Role {quota.role} now has {_listed('guarantee', quota.guarantee)} and {_listed('limit', quota.limit)}."
    state.record("quota.set", message, quota.role, principal=event.principal, warning=conflict is not None)
    claims.reconsider(state)
    claims.review_launches(state)
    state.workqueue.touch(Topic.CAPS)
    return old is None


def remove_quota(state: State, event: RemoveQuota) -> None:
    if event.role not in state.quotas:
        raise RefusedError(Refusal.NOT_FOUND, f"Role {event.role} has no quota.")
    state.quotas.drop(event.role)
    state.record("quota.removed", f"Role {event.role} no longer has a quota.", event.role, principal=event.principal)
    claims.reconsider(state)
    state.workqueue.touch(Topic.CAPS)


def _above_use(state: State, quota: Quota) -> str | None:
    if limit := limit_passed(state.index.usage_of.get(quota.role, NOTHING), quota.limit):
        return f"Role {quota.role} now uses more than the limit {limit}"
    return None


def _check_authority(state: State, quota: Quota, caller_roles: tuple[str, ...]) -> None:
    """Refuse a guarantee beyond the parent's unless the caller may act for the parent.

    Such a guarantee is taken from other teams.
    """
    beyond = [role for role in lineage(quota.role)[:-1] if not any_matches(caller_roles, role)]
    if beyond:
        shares, above = state.index.roles.guaranteed(state.setup), parent_of(beyond[-1])
        before = shares.kept_below(above)
        with shares.with_quota(quota):
            after = shares.kept_below(above)
        if max(after.without(before)) > 0:
            message = (
                f"The guarantees under {beyond[-1]} would come to more than its own, which this token can't raise."
            )
            raise RefusedError(Refusal.FORBIDDEN, message)


def _overpromised(state: State, quota: Quota) -> str | None:
    """Say how this quota would promise more than there is.

    Only what it makes worse counts, so that a forced excess can be undone step by step.
    """
    scopes = (*reversed(lineage(quota.role)), FLEET)
    with promises(state) as shares:
        before = {scope: _promised(shares, scope) for scope in scopes}
        with shares.with_quota(quota):
            after = {scope: _promised(shares, scope) for scope in scopes}
    if limit := limit_passed(after[quota.role], quota.limit):
        return f"The guarantees and reservations under {quota.role} come to more than the limit {limit}"
    for scope in scopes[1:]:
        promised, above = after[scope], state.quotas.get(scope)
        if max(promised.without(before[scope])) <= 0:
            break
        if above and (limit := limit_passed(promised, above.limit)):
            return f"The guarantees and reservations under {scope} would come to more than its limit {limit}"
        if scope == FLEET and (cap := cap_passed(promised, state.policy.caps)):
            return f"The guarantees and the nodes kept warm would come to more than the cap {cap}"
    return None


def _promised(shares: Shares, scope: str) -> Usage:
    return shares.usage(scope).joined(shares.kept_below(scope))


def _require_space(count: int, what: str) -> None:
    if count > MAX_ROLES_WITH_TERMS:
        raise RefusedError(Refusal.CONFLICT, f"At most {MAX_ROLES_WITH_TERMS:,} roles may have a {what}.")


def _listed(what: str, amounts: Amounts) -> str:
    parts = [describe(place, amount) for place, amount in levels(amounts)]
    return f"the {what} {', '.join(parts)}" if parts else f"no {what}"
