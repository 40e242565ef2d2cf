"""The manual's recipe for Snakemake, and jobs on nodes with two threads to a core, against real Slurm."""

import sys
from pathlib import Path

import pytest

from nodemanager.model.quantities import GIB
from tests.docs.manual import read
from tests.slurm.site import running_site

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(600), pytest.mark.xdist_group("slurm-workflows")]

SECTIONS = """
[Size threaded]
instance_type = m4.xlarge
max_scratch = 1T
price = 0.20

[Partition cloud]
default_scratch = 30G
"""
WHERE = "echo $TMPDIR $(df --block-size=1 --output=avail $TMPDIR | tail -n 1) $(squeue -hj $SLURM_JOB_ID -o %b)"
PLAIN_RULE = f"""
rule plain:
    output: "plain.where"
    shell: "{WHERE} >{{output}}"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site("22.05", tmp_path_factory.mktemp("site"), SECTIONS, slurm_keys="") as running:
        yield running
        print(running.cluster.logs())


def test_snakemakes_jobs_get_a_tmpdir_on_scratch_by_their_rule_or_by_the_partitions_default(site):
    recipe, work = read("docs/slurm.md").sections()["snakemake"], site.cluster.work
    (snakefile,), (command,) = recipe.blocks("python"), recipe.blocks("sh")
    site.cluster.share(sys.prefix, sys.base_prefix)
    (work / "Snakefile").write_text(snakefile.replace('>{output}"', f'>{{output}}; {WHERE} >sort.where"') + PLAIN_RULE)
    (work / "reads.txt").write_text("b\na\n")
    sooner = (
        "--slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1 --slurm-status-command squeue"
    )
    command = command.strip().replace("reads.sorted", f"reads.sorted plain.where {sooner}")
    path = f"{Path(sys.executable).parent}:$PATH"
    snakemake = site.cluster.head.start("bash", "-c", f"cd {work}; export HOME={work} PATH={path}; {command}")

    assert snakemake.wait(timeout=300) == 0
    assert (work / "reads.sorted").read_text() == "a\nb\n"
    for rule, gib in ("sort", 391), ("plain", 30):
        tmpdir, free_bytes, gres = (work / f"{rule}.where").read_text().split()
        assert tmpdir.startswith("/scratch/jobs/")
        assert int(free_bytes) >= gib * GIB
        assert gres.endswith(f"scratch:{gib}")
    site.until_nothing_is_left()


def test_jobs_that_take_whole_cores_all_run_at_once_on_no_more_nodes_than_that_needs(site):
    """A node has two cores of two threads."""
    site.forget_launches()
    # With the largest job first and no scratch, they all fit in whichever order the nodes join.
    hold = "--hold", "--tmp=0"
    jobs = [site.submit(*hold, "--hint=nomultithread", "--cpus-per-task=2", partition="cloud")]
    jobs += [site.submit(*hold, partition="cloud") for _ in range(4)]
    site.cluster.run("scontrol", "release", ",".join(job.id for job in jobs))
    assert len({job.until_started().node for job in jobs}) == len(site.launched()) == 3
    assert set(site.cluster.run("sinfo", "--noheader", "--Node", "--format=%z,%C").split()) == {"1:2:2,4/0/0/4"}
    for job in jobs:
        job.finish()
    site.until_nothing_is_left()
