from dataclasses import replace
from random import Random

from nodemanager.model.quantities import GIB
from nodemanager.planning.disks import never_runs
from nodemanager.planning.feasibility import size_refusal
from nodemanager.planning.offers import all_offers, kind_of, offers_for
from nodemanager.planning.size_index import SizeIndex
from tests.support.scenario import job
from tests.support.sizes import SMALL


def random_size(random, name):
    return replace(
        SMALL,
        id=name,
        instance_type=replace(SMALL.instance_type, arch=random.choice(["x86_64", "x86_64", "arm64"])),
        cores=random.randint(1, 8),
        ram_bytes=random.randint(1, 8) * GIB,
        max_scratch_bytes=random.choice([None, 200 * GIB, 400 * GIB]),
        gpus=random.choice([0, 0, 1]),
        preemptible=random.random() < 0.2,
        only_when_named=random.random() < 0.1,
    )


def random_job(random, name):
    return job(
        name,
        random.randint(1, 5),
        random.choice([0, 100, 200]),
        random.randint(0, 5),
        gpus=random.choice([0, 0, 0, 1]),
        arch=random.choice(["x86_64", "x86_64", "arm64"]),
        preemptible=random.random() < 0.5,
        size=random.choice([*[None] * 12, "s0", "s1", "gone"]),
        max_scratch_bytes=random.choice([None, 200 * GIB, 300 * GIB]),
    )


def test_the_first_misfit_is_the_one_that_asking_every_size_finds():
    outcomes = set()
    for random in map(Random, range(100)):
        sizes = [random_size(random, f"s{number}") for number in range(random.choice([0, 5, 40]))]
        jobs = [random_job(random, f"j{number}") for number in range(3)]
        expected = next((each for each in jobs if never_runs(each.needs, sizes, {})), None)
        assert SizeIndex(sizes).first_misfit(jobs, {}) == expected
        outcomes.add(expected and expected.id)
    assert outcomes == {None, "j0", "j1", "j2"}


def test_the_offers_for_a_job_that_grows_are_the_best_of_the_sizes_that_it_may_use():
    for random in map(Random, range(20)):
        sizes = [random_size(random, f"s{number}") for number in range(20)]
        kind = kind_of(random_job(random, "a").needs)
        usable = tuple(size for size in sizes if size_refusal(kind, size) is None)
        assert all_offers(kind, sizes).sizes == usable
        assert offers_for(kind, sizes).sizes == offers_for(replace(kind, max_scratch_bytes=None), usable).sizes
