"""A partition's min_nodes."""

from dataclasses import replace

import pytest

from nodemanager.fleet.events import Drain, Repriced, SetQuota
from nodemanager.fleet.provisioning.planner_input import problem_for
from nodemanager.model.quantities import GIB
from nodemanager.model.quota import Amounts, Quota
from nodemanager.model.settings import Caps, Pool
from nodemanager.planning.usage import FLEET
from tests.fleet.schedulers.test_members import REFUSED, only_node, warnings
from tests.support.fake_scheduler import with_scheduler
from tests.support.sizes import BIG, SMALL


def warm(min_nodes=1, pool=(), **setup):
    world, scheduler = with_scheduler(Pool("batch", min_nodes=min_nodes, **dict(pool)), **setup)
    world.until(lambda: scheduler.nodes)
    world.run(400)
    return world, scheduler


def edit_pool(world, **changes):
    setup = world.state.setup
    batch, other = setup.settings.pools
    world.edit_config(replace(setup, settings=replace(setup.settings, pools=(replace(batch, **changes), other))))


@pytest.mark.slow
def test_the_cheapest_nodes_are_kept_and_jobs_start_on_them_at_once():
    world, scheduler = warm(2, pool={"default_scratch_bytes": 700 * GIB})
    world.restart()
    world.run(400)
    scheduler.submit("1", scratch=700)
    world.until(lambda: scheduler.running, seconds=10)
    world.run(30)
    scheduler.finish("1")
    world.run(400)
    assert (len(world.cloud.machines), len(scheduler.nodes)) == (2, 2)


def test_a_job_that_waits_is_given_a_warm_node_that_is_booting():
    world, scheduler = with_scheduler(Pool("batch", min_nodes=1))
    scheduler.submit("1")
    world.until(lambda: scheduler.running)
    assert len(world.cloud.machines) == 1


def test_a_dear_node_is_not_kept_in_place_of_a_warm_one():
    world, scheduler = warm()
    scheduler.submit("1", cores=BIG.cores)
    world.until(lambda: scheduler.running)
    world.run(30)
    scheduler.finish("1")
    world.run(400)
    assert only_node(scheduler).machine.order.shape.size == SMALL.id


def drift(world, scheduler):
    setup = world.state.setup
    world.edit_config(replace(setup, sizes=(replace(SMALL, root_volume_gib=99), BIG)))


@pytest.mark.parametrize(
    "mishap",
    [
        drift,
        lambda world, scheduler: world.cloud.end("i-00000000", "Server.InternalError"),
        lambda world, scheduler: world.daemon.call(Drain("node-1")),
        lambda world, scheduler: only_node(scheduler).says.update(REFUSED),
        lambda world, scheduler: only_node(scheduler).says.update(fault="not responding"),
        lambda world, scheduler: edit_pool(world, sizes=(BIG.id,)),
        lambda world, scheduler: edit_pool(world, role="lab"),
    ],
)
def test_a_warm_node_is_replaced(mishap):
    world, scheduler = warm()
    mishap(world, scheduler)
    world.run(600)
    assert list(world.cloud.running) == [only_node(scheduler).machine.id] == ["i-00000001"]


@pytest.mark.slow
def test_a_lower_min_nodes_lets_nodes_go():
    world, scheduler = warm(3)
    edit_pool(world, min_nodes=1)
    world.run(400)
    assert (len(world.cloud.machines), len(world.cloud.running), len(scheduler.nodes)) == (3, 1, 1)


@pytest.mark.slow
def test_warm_nodes_count_against_the_cap_and_are_not_taken_for_others():
    world, _ = warm(3, caps=Caps(nodes=2))
    world.submit("a")
    world.run(900)
    assert len(world.cloud.machines) == 2
    assert "Partition batch has fewer than its min_nodes" in warnings(world)


def test_warm_nodes_keep_to_their_roles_limit():
    world, _ = warm(2, pool={"role": "lab"})
    world.daemon.call(SetQuota(Quota("lab", limit=Amounts(nodes=1)), force=True))
    world.run(600)
    assert (len(world.cloud.machines), len(world.cloud.running)) == (2, 1)
    assert "lab" in warnings(world)


def test_none_is_launched_while_the_scheduler_cannot_be_read():
    world, scheduler = with_scheduler()
    scheduler.readable = False
    world.run(30)
    edit_pool(world, min_nodes=1)
    world.run(300)
    assert not world.cloud.machines
    scheduler.readable = True
    world.until(lambda: scheduler.nodes, seconds=200)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "job"),
    [
        ({"caps": Caps(nodes=1)}, {"cores": BIG.cores}),
        ({"caps": Caps(cores=BIG.cores)}, {"cores": BIG.cores}),
        ({"caps": Caps(nodes=3)}, {"cores": BIG.cores, "nodes": 3}),
        ({"sizes": [replace(SMALL, max_nodes=1, max_scratch_bytes=900 * GIB)]}, {"scratch": 900}),
    ],
)
def test_a_warm_node_gives_way_to_a_job_of_its_partition_that_it_cannot_run_and_then_comes_back(setup, job):
    world, scheduler = warm(**setup)
    scheduler.submit("1", **job)
    world.until(lambda: scheduler.running, seconds=600)
    assert len(world.cloud.machines) == 1 + job.get("nodes", 1)
    scheduler.finish("1")
    world.run(900)
    assert [node.warm for node in world.state.nodes.values() if node.in_service] == [True]


def test_a_warm_node_stays_for_a_job_that_its_going_would_not_help():
    world, scheduler = warm(sizes=[SMALL, replace(BIG, max_nodes=0)])
    scheduler.submit("1", cores=BIG.cores)
    world.run(600)
    assert list(world.cloud.running) == ["i-00000000"]


def test_nothing_is_launched_for_a_job_that_is_too_wide_beside_another_partitions_warm_node():
    world, scheduler = warm(caps=Caps(nodes=3))
    scheduler.submit("1", pool="other", nodes=3)
    world.run(60)
    assert len(world.cloud.machines) == 1
    assert "beside those that are kept warm" in world.reason("slurm/1")


def test_a_warm_node_counts_at_its_own_price_after_prices_have_fallen():
    world, _ = warm()
    world.until(lambda: world.running_sizes)
    (node,) = world.state.nodes.values()
    world.daemon.tell(Repriced({size.id: size.instance_price / 2 for size in world.state.setup.sizes}))
    world.run(1)
    assert world.state.setup.warm_shapes["batch"][0].price < world.state.nodes[node.id].shape.price
    assert problem_for(world.state).held[FLEET] == world.state.index.usage
