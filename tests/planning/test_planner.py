from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodemanager.model.machines import InstanceStorage, InstanceType
from nodemanager.model.quantities import GB, GIB, TIB
from nodemanager.model.settings import Caps, DaemonSettings, Packing
from nodemanager.model.sizes import Size
from nodemanager.planning.planner import make_plan, plan_from_empty
from nodemanager.planning.problem import Problem
from nodemanager.planning.restrictions import Restriction, Scope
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


@given(st.lists(needs, max_size=25), caps, st.sampled_from(Packing), st.booleans())
def test_every_job_is_placed_once_within_its_node_and_the_caps_or_has_a_reason(all_needs, caps, packing, elastic):
    jobs = tuple(job(str(number), **fields) for number, fields in enumerate(all_needs))
    plan = make_plan(Problem(jobs, (*SIZES, *family("i", 0.07, 50)) if elastic else SIZES, caps, packing=packing))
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


def family(name, price_per_core, storage_gb_per_core=0, **more):
    """Elastic sizes of 4, 16 and 64 cores, priced by the core as EC2's are."""
    return [
        Size(
            f"{name}.{cores}",
            InstanceType(
                f"{name}.{cores}", cores, 4 * cores * GIB, storage=InstanceStorage(1, cores * storage_gb_per_core * GB)
            ),
            cores,
            4 * cores * GIB,
            price_per_core * cores,
            max_scratch_bytes=64 * TIB,
            **more,
        )
        for cores in (4, 16, 64)
    ]


def sizes_planned(jobs, sizes, nodes=1000, **settings):
    plan = plan_from_empty(jobs, sizes, DaemonSettings(caps=Caps(nodes=nodes), **settings))
    assert not plan.unplaced
    return sorted(node.shape.size for node in plan.nodes)


@pytest.mark.parametrize(("scratch", "size"), [(100, "m.4"), (900, "i.4")])
def test_instance_storage_is_chosen_where_it_beats_volumes_on_price(scratch, size):
    assert sizes_planned([job("a", 4, scratch)], family("m", 0.05) + family("i", 0.07, 250)) == [size]


def test_lifetime_keeps_nodes_small_where_tight_would_save_a_little_an_hour():
    jobs = [job(str(number), 4) for number in range(16)]
    sizes = [*family("m", 0.05)[:2], family("m", 0.048)[2]]
    assert sizes_planned(jobs, sizes) == ["m.4"] * 16
    assert sizes_planned(jobs, sizes, packing=Packing.TIGHT) == ["m.64"]


def test_jobs_that_should_end_together_share():
    jobs = [job(str(number), 2, time_limit=[600, 86400][number % 2]) for number in range(8)]
    plan = plan_from_empty(jobs, family("m", 0.05), DaemonSettings())
    assert [len({each.time_limit for each in node.jobs}) for node in plan.nodes] == [1] * 4


def test_where_max_nodes_is_too_few_larger_nodes_are_used_if_they_cost_no_more():
    assert sizes_planned([job(str(number), 4) for number in range(8)], family("m", 0.05), nodes=2) == ["m.16"] * 2


def test_spot_gpus_and_arch_go_only_to_those_who_ask():
    plain = family("m", 0.05)[0]
    arm = replace(plain, id="arm", instance_type=replace(plain.instance_type, arch="arm64"), instance_price=0.01)
    spot = replace(plain, id="spot", preemptible=True, instance_price=0.01)
    gpu = replace(plain, id="gpu", gpus=1, instance_price=0.01)
    for needs, size in [({}, "m.4"), ({"arch": "arm64"}, "arm"), ({"preemptible": True}, "spot"), ({"gpus": 1}, "gpu")]:
        assert sizes_planned([job("a", **needs), job("b", **needs)], [plain, arm, spot, gpu])[0] == size


def test_from_empty_min_nodes_are_launched_and_used_first():
    small, *_ = sizes = family("m", 0.05)
    assert sizes_planned([job("a", 4)], [small, replace(sizes[1], min_nodes=1)]) == ["m.16"]


def test_a_back_off_on_a_size_that_lacks_its_disk_does_not_keep_out_dearer_sizes():
    cheap, dear = replace(SIZES[0], disks=("not-imported",)), replace(SIZES[2], instance_price=5.0)
    backed_off = Restriction(Scope(frozenset({cheap.id})), 1, "it has failed", 0.0, passing=True)
    plan = make_plan(Problem((job("a"),), (cheap, dear), Caps(), restrictions=(backed_off,)))
    assert [node.shape.size for node in plan.nodes] == [dear.id]
