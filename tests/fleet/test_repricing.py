from nodemanager.fleet.events import Repriced
from tests.support.scenario import NO_CAPACITY, Scenario
from tests.support.sizes import ROOMY, SMALL


def test_new_prices_steer_the_next_launch_and_retire_nothing():
    world = Scenario(sizes=(SMALL, ROOMY))
    first = world.serve("a")
    for _ in range(2):
        world.daemon.tell(Repriced({SMALL.id: 0.9, "no such size": 1.0}))
        world.run(1)
    assert (first.shape.size, world.serve("b").shape.size) == (SMALL.id, ROOMY.id)
    assert (world.node_of("a").state, world.node_of("a").shape) == ("ready", first.shape)
    [sentence] = world.said("prices.changed")
    assert "m4.large, from $0.1" in sentence


def test_new_prices_leave_back_offs_alone():
    world = Scenario(sizes=(SMALL,))
    world.refuse(NO_CAPACITY)
    world.submit("a")
    world.run(5)
    before = list(world.state.backoffs.values())
    world.daemon.tell(Repriced({SMALL.id: 0.9}))
    world.run(1)
    assert before and list(world.state.backoffs.values()) == before
    assert world.state.setup.sizes[0].instance_price == 0.9
