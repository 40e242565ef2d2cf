"""Work that is too much for one step is done in many, and comes to the same."""

import sys
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from nodemanager.fleet.commands import ListInstances, MakePlan, StartInstances
from nodemanager.fleet.events import ForgetDisk, ImportDisk, Refusal, Release, SetQuota, SetReservation, Submit
from nodemanager.model.disks import Import
from nodemanager.model.limits import Action, CloudLimits, Rate
from nodemanager.model.quota import Amounts, Quota, Reservation
from nodemanager.model.settings import Caps
from tests.support.scenario import Scenario, job, refusal_of
from tests.support.sizes import BIG, SMALL
from tests.support.work import calls_made

WORK = 5


def fleet_with(work_per_step=WORK, nodes=100, **setup):
    fleet = Scenario(caps=Caps(nodes=nodes), **setup)
    fleet.daemon.setup = replace(fleet.daemon.setup, work_per_step=work_per_step)
    fleet.restart()
    fleet.run(1)
    return fleet


def batch(count, prefix="job", **needs):
    return tuple(job(f"{prefix}-{number}", **{"cores": 1} | needs) for number in range(count))


def distinct(count, prefix):
    random = Random(prefix)
    return [
        job(f"{prefix}-{n}", random.randint(1, 3), random.uniform(1, 90), time_limit=random.choice([600, 9000]))
        for n in range(count)
    ]


def step(fleet, *events):
    """One step alone, which leaves the backlog as it is."""
    return fleet.daemon.engine.step(events, fleet.now, fleet.daemon.clock).answers


def neighbours(fleet):
    by_node = (fleet.state.requests_on(node) for node in fleet.state.nodes.values())
    return {frozenset(request.id for request in requests) for requests in by_node}


def test_no_step_changes_more_than_a_few_requests_or_nodes_and_the_fleet_is_the_same():
    def run(work_per_step):
        fleet, changed = fleet_with(work_per_step), []
        fleet.daemon.watchers.append(
            lambda step: changed.extend(len(step.changes.get(t, ())) for t in ("requests", "nodes"))
        )
        fleet.submit_all(distinct(40, "a"))
        fleet.until(lambda: not fleet.state.index.waiting, 1)
        most = max(changed)
        fleet.run(1)
        return most, neighbours(fleet), fleet.running_sizes, len(fleet.sent(StartInstances))

    (most, *in_parts), (most_at_once, *at_once) = run(WORK), run(sys.maxsize)
    assert most <= 8 < most_at_once == 40  # a node's requests are bound together
    assert in_parts == at_once


def test_like_nodes_share_a_launch_whose_deadline_suits_the_longest_job():
    fleet = fleet_with(node_url=None)
    fleet.submit_all([*batch(9, exclusive=True, time_limit=600), job("long", 1, exclusive=True, time_limit=90_000)])
    fleet.run(1)
    assert [call.order.count for _, call in fleet.commands if isinstance(call, StartInstances)] == [10]
    assert fleet.node_of("long").unreached_until > 90_000


def test_a_batch_outlives_a_crash_in_the_middle_of_its_admission():
    fleet, jobs = fleet_with(), batch(18)
    step(fleet, Submit(jobs, "ann"))
    step(fleet)
    assert len(fleet.state.requests) == WORK
    fleet.restart()
    fleet.run(1)
    assert [(each.job, each.principal) for each in fleet.state.requests.values()] == [(each, "ann") for each in jobs]
    assert not fleet.daemon.store.rows["intake"]


def test_a_part_that_cannot_be_stored_keeps_its_place():
    fleet, jobs = fleet_with(), batch(18)
    step(fleet, Submit(jobs))
    fleet.daemon.store.full = True
    step(fleet)
    assert not fleet.state.requests and not fleet.daemon.engine.has_more_to_do()
    fleet.daemon.store.full = False
    fleet.run(20)
    assert [each.job for each in fleet.state.requests.values()] == list(jobs)


def test_a_job_that_is_yet_to_be_admitted_holds_its_id_and_its_disks():
    fleet = fleet_with()
    snapshot = fleet.cloud.find_snapshot(fleet.cloud.volumes.add_snapshot())
    fleet.daemon.call(ImportDisk(Import("refs", snapshot_id=snapshot.id), snapshot))
    jobs = batch(18, disks=("refs",))
    step(fleet, Submit(jobs))
    again, other, forgotten = step(fleet, Submit(jobs), Submit((job("job-17", 2),)), ForgetDisk("refs"))
    assert again == set() and other.refusal is forgotten.refusal is Refusal.CONFLICT


def test_a_large_batch_with_one_misfit_is_refused_whole():
    fleet = fleet_with()
    refusal, message = refusal_of(lambda: fleet.submit_all([*batch(18), job("huge", 999)]))
    assert refusal is Refusal.NEVER_FITS and "huge" in message
    assert not fleet.state.requests and not fleet.state.intake


def test_a_batch_fills_the_nodes_that_there_are_before_any_is_launched():
    fleet = fleet_with(sizes=[BIG])
    fleet.submit_all(batch(16, "old", cores=8))
    fleet.run(70)
    fleet.daemon.call_all([Release(f"old-{number}") for number in range(16)])
    fleet.submit_all([job(f"new-{number}", 4, scratch=number + 1) for number in range(32)])
    fleet.run(30)
    assert not fleet.state.index.waiting and len(fleet.cloud.machines) == 16


def test_many_rooms_that_come_free_together_go_to_the_oldest_and_no_node_stops():
    fleet = fleet_with(sizes=[SMALL], nodes=12, idle_timeout=0)
    fleet.submit_all(batch(12, "old", cores=2))
    fleet.submit_all([job(f"new-{number}", 2, scratch=number + 1) for number in range(70)])
    fleet.run(70)
    fleet.daemon.call_all([Release(f"old-{number}") for number in range(12)])
    fleet.run(1)
    bound = [request.id for request in fleet.state.requests.values() if request.state in ("placed", "ready")]
    assert bound == [f"new-{number}" for number in range(12)] and len(fleet.cloud.machines) == 12


@pytest.mark.parametrize("newcomers", [1, 12])
def test_newcomers_do_not_take_the_rooms_that_are_yet_to_be_offered(newcomers):
    fleet = fleet_with(sizes=[SMALL], nodes=12)
    fleet.serve_all([f"old-{number}" for number in range(12)], cores=2)
    fleet.submit_all(batch(12, "waiting", cores=2))
    fleet.run(20)
    step(fleet, *(Release(f"old-{number}") for number in range(12)))
    fleet.submit_all(batch(newcomers, "new", cores=2, scratch=1))
    fleet.run(1)
    assert {request.id[:3] for request in fleet.state.requests.values() if request.state == "waiting"} == {"new"}
    assert all(fleet.request(f"waiting-{number}").node for number in range(12))


def test_a_stream_of_batches_keeps_no_one_else_from_a_plan_for_long():
    fleet = fleet_with()
    engine, commands = fleet.daemon.engine, []
    step(fleet, Submit(batch(20, "first", role="flood")), Submit((job("a", role="lab"),)))
    for second in range(7):
        for events in ([Submit(batch(10, f"at-{second}", role="flood"))], []):
            commands += engine.step(events, fleet.now + second, fleet.daemon.clock).commands
    (problem,) = (command.problem for command in commands if isinstance(command, MakePlan))
    assert fleet.state.intake and "a" in {each.id for each in problem.jobs}


def test_a_batch_does_not_wait_for_a_plan_to_be_stored_nor_the_plan_for_ever():
    fleet = fleet_with()
    fleet.submit_all(batch(12, exclusive=True))
    fleet.until(lambda: len(fleet.state.nodes) == 2)
    step(fleet, Submit(batch(12 * WORK, "new")))
    for _ in range(4):
        step(fleet)
    assert (len(fleet.state.intake), len(fleet.state.nodes)) == (8, 2)
    for _ in range(8):
        fleet.daemon.engine.step([], fleet.now + 6, fleet.daemon.clock)
    assert (len(fleet.state.intake), len(fleet.state.nodes)) == (0, 4)


def test_a_limit_that_is_set_while_a_plan_is_being_stored_binds_the_rest_of_it():
    fleet = fleet_with()
    fleet.submit_all(batch(12, exclusive=True, role="lab"))
    fleet.until(lambda: len(fleet.state.nodes) == 2)
    assert fleet.state.planning.value.commit
    fleet.daemon.call(SetQuota(Quota("lab", limit=Amounts(nodes=3))))
    fleet.run(30)
    assert len(fleet.cloud.machines) == 3


def test_a_long_listing_counts_only_once_all_of_it_is_seen():
    fleet = fleet_with()
    fleet.submit_all(batch(12, exclusive=True))
    fleet.run(1)
    fleet.lose_state()
    seen = []
    fleet.daemon.store.rows.clear()
    fleet.daemon.watchers.append(lambda _: seen.append((len(fleet.state.nodes), fleet.status.listed_at is not None)))
    listings = len(fleet.sent(ListInstances))
    fleet.restart()
    fleet.run(1)
    assert list(dict.fromkeys(seen)) == [(0, False), (5, False), (10, False), (12, True)]
    assert len(fleet.sent(ListInstances)) == listings + 1


def test_time_limits_that_run_out_together_take_many_steps_and_none_is_late():
    fleet = fleet_with(sizes=[BIG])
    fleet.serve_all([f"job-{number}" for number in range(24)], cores=1, time_limit=100)
    steps = []
    fleet.daemon.watchers.append(lambda step: steps.append(Counter(entry.kind for entry in step.entries)))
    fleet.run(101)
    assert max(kinds["request.ended"] for kinds in steps) <= 8  # a node's requests are charged together
    assert {request.ended_at - request.ready_at for request in fleet.state.requests.values()} == {100}


@pytest.mark.parametrize("named", [False, True])
def test_accepting_a_batch_costs_no_more_among_many_sizes(named):
    def cost(count):
        sizes = [*(replace(SMALL, id=f"small-{number}") for number in range(count)), BIG]
        fleet = fleet_with(sizes=sizes)
        step(fleet, Submit(batch(WORK + 1, "first", cores=8)))
        jobs = tuple(job(f"job-{n}", 8, scratch=n + 1, size=BIG.id if named else None) for n in range(20))
        return calls_made(lambda: step(fleet, Submit(jobs)))

    assert cost(200) == cost(2)


def test_with_many_roles_plans_that_bring_no_node_are_spaced_out():
    fleet = fleet_with()
    fleet.daemon.call_all([SetQuota(Quota(f"role-{number}", limit=Amounts(nodes=0))) for number in range(100)])
    fleet.submit("a", role="role-0")
    fleet.run(1)
    plans = len(fleet.sent(MakePlan))
    for number in reversed(range(20)):
        fleet.daemon.call(SetQuota(Quota(f"role-{number}", limit=Amounts(nodes=1))))
        fleet.run(0)
    assert len(fleet.sent(MakePlan)) == plans + 1
    fleet.until(lambda: fleet.request("a").node, 0.2)


def test_a_change_of_terms_costs_no_more_while_many_launches_queue():
    def cost(count):
        fleet = fleet_with(limits=CloudLimits({Action.LAUNCH: Rate(1, 0.001)}))
        fleet.daemon.watchers.clear()
        calls = [SetReservation(Reservation(f"r{n}", f"role-{n}", SMALL.id, 1)) for n in range(count + 1)]
        fleet.daemon.call_all(calls[1:])
        fleet.run(1)
        return calls_made(lambda: fleet.daemon.call(calls[0]))

    assert cost(80) <= 1.2 * cost(10)
