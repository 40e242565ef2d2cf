from hypothesis import given
from hypothesis import strategies as st

from nodemanager.model.settings import Caps
from nodemanager.planning.planner import make_plan
from nodemanager.planning.problem import Problem
from nodemanager.planning.usage import Usage, cap_passed
from tests.support.scenario import job
from tests.support.sizes import SIZES

needs = st.fixed_dictionaries(
    {
        "cores": st.integers(1, 9),
        "scratch": st.sampled_from([0, 50, 100, 400, 900, 2000]),
        "ram": st.sampled_from([0, 3, 7, 20]),
        "exclusive": st.booleans(),
        "role": st.sampled_from(["*", "eng"]),
    }
)
caps = st.builds(
    Caps, nodes=st.integers(0, 30), cores=st.none() | st.integers(0, 60), price=st.none() | st.floats(0, 5)
)


@given(st.lists(needs, max_size=25), caps)
def test_every_job_is_placed_once_within_its_node_and_the_caps_or_has_a_reason(all_needs, caps):
    jobs = tuple(job(str(number), **fields) for number, fields in enumerate(all_needs))
    plan = make_plan(Problem(jobs, SIZES, caps))
    placed = [placed.id for node in plan.nodes for placed in node.jobs]
    assert len(placed) == len(set(placed))
    assert all(each.id in placed or plan.unplaced[each.needs] for each in jobs)
    usage = Usage()
    for node in plan.nodes:
        usage = usage.plus(node.shape)
        for resource in ("cores", "ram_bytes", "scratch_bytes"):
            assert sum(getattr(each.needs, resource) for each in node.jobs) <= getattr(node.shape, resource)
        assert {each.needs.role for each in node.jobs} == {node.role}
        assert len(node.jobs) == 1 or not any(each.needs.exclusive for each in node.jobs)
    assert cap_passed(usage, caps) is None
