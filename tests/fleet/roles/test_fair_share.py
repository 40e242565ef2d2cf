"""Roles get their weighted shares of a capped fleet, and each gets its turn."""

from itertools import pairwise

import pytest

from nodemanager.fleet.commands import MakePlan
from nodemanager.fleet.events import (
    SetWeights,
    ViewRoles,
)
from nodemanager.fleet.provisioning import queue, scale_up
from nodemanager.fleet.roles import rebalance
from nodemanager.model.settings import Caps
from nodemanager.simulation.daemon import Delivery
from tests.fleet.roles.scenario import Teams
from tests.support.scenario import job
from tests.support.sizes import BIG, SMALL


def test_a_latecomer_gets_its_share_by_drains_and_then_nothing_swaps():
    fleet = Teams()
    fleet.until_ready(*fleet.ask("a", 40, time_limit=280)[:6])
    fleet.ask("b", 40, time_limit=280)
    fleet.run(60)
    assert len(fleet.said("node.draining")) == 3
    fleet.until(lambda: fleet.held == {"a": 3, "b": 3}, 1200)
    fleet.run(1500)
    assert len(fleet.cloud.machines) == 9
    assert not fleet.cut_short()


def test_a_new_weight_takes_effect_at_once_and_survives_a_crash():
    fleet = Teams()
    fleet.submit_all([job(f"{role}{n}", role=role, time_limit=280) for role in "ab" for n in range(30)])
    fleet.run(100)
    assert fleet.held == {"a": 3, "b": 3}
    fleet.daemon.call(SetWeights({"b": 2}))
    fleet.restart()
    fleet.until(lambda: fleet.held == {"a": 2, "b": 4}, 800)
    fleet.run(900)
    assert len(fleet.cloud.machines) == 7


def test_an_idle_node_gives_way_before_a_busy_one_is_drained():
    fleet = Teams(nodes=3)
    fleet.edit(sizes=(SMALL,), caps=Caps(nodes=3), idle_timeout=9999)
    busy, (idle,) = fleet.ask("a", 2), fleet.ask("c", 1)
    fleet.until_ready(*busy, idle)
    fleet.release(idle)
    fleet.until_ready(*fleet.ask("b", 1), seconds=200)
    assert fleet.held == {"a": 2, "b": 1}
    assert all(fleet.node_of(name).state == "ready" for name in busy)


def test_no_node_is_drained_where_the_swap_would_not_lower_the_higher_share():
    fleet = Teams(nodes=5)
    fleet.submit_all([job(f"{role}{n}", role=role, time_limit=700) for role in "ab" for n in range(12)])
    fleet.run(2000)
    assert sorted(fleet.held.values()) == [2, 3]
    assert len(fleet.cloud.machines) == 5


def test_more_roles_than_nodes_all_get_a_turn():
    fleet = Teams(nodes=1)
    firsts = [fleet.ask(role, 20, time_limit=100)[0] for role in "abc"]
    fleet.until(lambda: all(fleet.request(name).ready_at for name in firsts), 1800)
    assert not fleet.cut_short()


def test_a_large_request_is_not_starved_by_another_roles_small_ones():
    fleet = Teams(nodes=10, sizes=(SMALL, BIG), cores=10)
    fleet.ask("a", 80, time_limit=200, size=SMALL.id)
    fleet.run(100)
    fleet.until_ready(*fleet.ask("b", 1, cores=8), seconds=2400)
    assert not fleet.cut_short()


def test_a_role_exists_while_it_or_a_descendant_has_something():
    fleet = Teams(nodes=2)
    fleet.daemon.call(SetWeights({"lab": 2}))
    asked = fleet.ask("lab/x/y", 3)
    fleet.until_ready(*asked[:2])
    views = {view.name: (view.consumed.nodes, view.share, view.waiting) for view in fleet.daemon.call(ViewRoles())[1]}
    assert views == {"lab": (2, 0.5, 1), "lab/x": (2, 1, 1), "lab/x/y": (2, 1, 1)}
    fleet.wind_down()
    fleet.daemon.call(SetWeights({"lab": 1}))
    assert fleet.daemon.call(ViewRoles())[1] == []


def test_shares_are_fair_when_the_queue_is_longer_than_one_plan_takes(monkeypatch):
    monkeypatch.setattr(queue, "MOST_JOBS", 8)
    monkeypatch.setattr(queue, "LEAST_JOBS_OF_A_ROLE", 2)
    fleet = Teams(nodes=24)
    roles = [*(f"a/{n}" for n in range(6)), "b", "c"]
    fleet.submit_all([job(f"{role}-{n}", role=role) for role in roles for n in range(30)])
    fleet.run(100)
    assert (fleet.held["b"], fleet.held["c"], fleet.held.total()) == (8, 8, 24)
    assert not fleet.said("node.draining")


@pytest.mark.parametrize("limit", [None, 4])
def test_sub_roles_share_out_their_teams_nodes_while_it_is_another_teams_turn(limit):
    fleet = Teams(nodes=7)
    fleet.quota("lab", limit={"nodes": limit})
    fleet.ask("lab/x", 40, time_limit=280)
    fleet.ask("eng", 40, time_limit=280)
    fleet.daemon.call(SetWeights({"lab": 1.1}))
    fleet.until(lambda: fleet.held == {"lab/x": 4, "eng": 3}, 900)
    fleet.ask("lab/y", 40, time_limit=280)
    fleet.until(lambda: fleet.held == {"lab/x": 2, "lab/y": 2, "eng": 3}, 900)
    fleet.run(900)
    assert (len(fleet.cloud.machines), fleet.cut_short()) == (9, [])


def test_sub_roles_take_turns_on_their_teams_one_node_while_it_is_another_teams_turn():
    fleet = Teams(nodes=2)
    fleet.until_ready(fleet.ask("eng", 40, time_limit=100)[0])
    fleet.until_ready(fleet.ask("lab/x", 40, time_limit=100)[0])
    fleet.until_ready(fleet.ask("lab/y", 1)[0], seconds=900)


def test_a_role_with_no_node_gets_its_turn_on_one_that_another_team_keeps_for_its_own_next_request():
    fleet = Teams(nodes=2)
    fleet.daemon.call(SetWeights({"lab": 2}))
    fleet.quota("lab/x", guarantee={"nodes": 1})
    fleet.until_ready(*fleet.ask("lab/x", 1), fleet.ask("lab/y", 20, time_limit=900)[0])
    fleet.run(100)
    fleet.until_ready(*fleet.ask("eng", 1), seconds=2000)
    assert (fleet.held, fleet.cut_short()) == ({"lab/x": 1, "eng": 1}, [])


def test_a_node_closed_for_a_large_request_stays_closed_once_other_teams_have_had_their_room_elsewhere():
    fleet = Teams(nodes=2, sizes=(SMALL, BIG))
    fleet.quota("lab", limit={"nodes": 1})
    fleet.submit_all([job(f"early-{n}", 2, role="lab", size=BIG.id, time_limit=1000 + 250 * n) for n in range(4)])
    fleet.until_ready("early-0", "early-3")
    fleet.submit("large", 8, role="lab", time_limit=100)
    fleet.submit_all([job(f"later-{n}", 2, role="lab", size=BIG.id, time_limit=1500) for n in range(20)])
    for role in "abc":
        fleet.ask(role, 10, time_limit=400)
    fleet.until_ready("large", seconds=2500)
    assert fleet.request("later-0").state == "waiting"
    assert sum("request large " in message for message in fleet.said("request.making_room")) == 1


def test_no_node_is_taken_for_a_sub_role_whose_team_would_lose_the_room_again():
    fleet = Teams(nodes=2)
    fleet.daemon.call(SetWeights({"lab": 2}))
    fleet.quota("lab/y", guarantee={"nodes": 1})
    fleet.ask("lab/y", 20, time_limit=450)
    fleet.until_ready(fleet.ask("eng", 20, time_limit=400)[0])
    launched = len(fleet.cloud.machines)
    fleet.ask("lab/x", 1)
    fleet.run(3000)
    assert (fleet.held, len(fleet.cloud.machines)) == ({"lab/y": 1, "eng": 1}, launched)


def test_a_role_that_contends_with_its_own_sub_role_still_gets_room_that_others_free():
    fleet = Teams(nodes=3)
    fleet.until_ready(*fleet.ask("lab/x", 1), *fleet.ask("lab", 1), *(ending := fleet.ask("eng", 1)))
    ending += fleet.ask("eng", 1)
    (waiting,) = fleet.ask("lab", 1)
    fleet.run(30)
    for name in reversed(ending):
        fleet.release(name)
    fleet.until_ready(waiting, seconds=200)


def test_a_sub_role_is_not_hidden_by_other_teams_long_queues(monkeypatch):
    monkeypatch.setattr(queue, "MOST_JOBS_WHEN_BLOCKED", 4)
    fleet = Teams(nodes=5)
    fleet.until_ready(*fleet.ask("a", 1), *fleet.ask("b", 1), *fleet.ask("c", 1))
    fleet.until_ready(*fleet.ask("lab/x", 40, time_limit=200)[:2])
    for role in "abc":
        fleet.ask(role, 5)
    fleet.run(30)
    fleet.daemon.call(SetWeights({"lab": 1.5}))
    fleet.run(30)
    fleet.until_ready(*fleet.ask("lab/y", 1), seconds=900)


def test_when_a_drain_is_slow_no_more_nodes_are_stopped_than_the_latecomer_needs():
    fleet = Teams(nodes=4)
    fleet.until_ready(*fleet.ask("a", 40, time_limit=700)[:4])
    fleet.until_ready(*fleet.ask("b", 1), seconds=900)
    fleet.run(100)
    assert (fleet.held, len(fleet.cloud.machines)) == ({"a": 3, "b": 1}, 5)


def test_claims_that_fall_due_together_are_reviewed_in_separate_steps_and_all_are_met(monkeypatch):
    monkeypatch.setattr(rebalance, "MOST_NODES_REVIEWED", 2)
    fleet = Teams(nodes=20)
    for team in "abc":
        fleet.quota(team, limit={"nodes": 2})
        fleet.until_ready(*fleet.ask(f"{team}/early", 40, time_limit=280)[:2])
    fleet.submit_all([job(f"late-{team}", role=f"{team}/late") for team in "abc"])
    fleet.run(60)
    assert len({entry.time for entry in fleet.daemon.store.entries if entry.kind == "node.draining"}) == 3
    fleet.until_ready("late-a", "late-b", "late-c", seconds=600)


def test_with_many_roles_at_the_cap_turns_are_looked_into_less_often_and_a_newcomer_is_served(monkeypatch):
    monkeypatch.setattr(scale_up, "TURN_ROLES_PER_SECOND", 1)
    fleet = Teams(nodes=5)
    fleet.until_ready(*fleet.ask("a", 40, time_limit=280)[:5])
    for role in "bcd":
        fleet.ask(role, 5, time_limit=280)
    fleet.run(30)
    asked_at = set()
    for _ in range(40):
        fleet.ask("a", 1, time_limit=280)
        fleet.run(0.5)
        asked_at.add(fleet.state.planning.value.asked_at)
    assert {round(later - earlier) for earlier, later in pairwise(sorted(asked_at)[1:])} == {4}
    fleet.until_ready(*fleet.ask("e", 1), seconds=1200)


def test_a_role_whose_last_node_ends_while_a_plan_is_made_is_planned_for_again():
    fleet = Teams(sizes=(SMALL, BIG))
    fleet.quota("lab", limit={"nodes": 1})
    fleet.serve("small", role="lab")
    fleet.release("small")
    fleet.meddle(MakePlan, Delivery(back=200))
    fleet.submit("large", 8, role="lab")
    fleet.until(lambda: not fleet.held, 199)
    fleet.until_ready("large", seconds=300)
