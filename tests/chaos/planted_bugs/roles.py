"""Bugs in caps, quota and fair shares."""

from nodemanager.fleet.nodes import above_caps
from nodemanager.fleet.roles import rebalance, victims
from nodemanager.planning import fair_share, headroom, usage
from tests.chaos.planted_bugs.bug import Bug

BUGS = [
    Bug(
        "the price cap leaves out volumes",
        usage.Usage.plus,
        right="shape.price",
        wrong="shape.instance_price",
        finding="has passed the cap max_total_price",
        seed=6,
    ),
    Bug(
        "a limit on price leaves out volumes",
        usage.Usage.plus,
        right="shape.price",
        wrong="shape.instance_price",
        finding="has passed the limit",
        seed=83,
    ),
    Bug(
        "no room is kept for a guarantee",
        fair_share.Shares._find_bounds,
        right="if kept[place]:",
        wrong="if False:",
        finding="has taken room that is guaranteed to others",
        seed=4,
    ),
    Bug(
        "a reservation brings no node",
        headroom.nodes_to_keep_warm,
        right="range(wanted - ",
        wrong="range(size.min_nodes - ",
        finding="that is to be kept warm for it",
        seed=1,
    ),
    Bug(
        "a forced limit kills jobs",
        above_caps._drain_excess,
        right="_drain_for_cap(",
        wrong="lifecycle.evict(state, node, 'it must go'); _drain_for_cap(",
        finding="was ended while it ran",
        seed=2,
    ),
    Bug(
        "weights are ignored",
        fair_share.Shares.share,
        right="self.terms.weights.get(branch, DEFAULT_WEIGHT)",
        wrong="DEFAULT_WEIGHT",
        finding="the split is unfair",
        seed=45,
        phase="contest",
    ),
    Bug(
        "a guarantee is never owed",
        fair_share.Shares.is_owed,
        right="if branch not in self._guarantees:",
        wrong="if True:",
        finding="the guarantee of role .* is not met|waits while the fleet is below its cap",
        seed=22,
        phase="contest",
    ),
    Bug(
        "any swap is taken for fair",
        victims.Swaps.is_fair,
        right="return lowers and",
        wrong="return True or",
        finding="swapped back and forth",
        seed=40,
        phase="contest",
    ),
    Bug(
        "a role with no node never gets a turn",
        rebalance._may_be_closed,
        right="is_starving and swaps.has_more(node)",
        wrong="False",
        finding="is starved",
        seed=22,
    ),
]
