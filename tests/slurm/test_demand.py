"""Against real Slurm: each job runs or is told why not, and a node is launched only for what Slurm will start."""

from bisect import insort

import pytest

from tests.slurm.accounting import sacctmgr, start_accounting
from tests.slurm.cluster import each_release
from tests.slurm.jobs import Job
from tests.slurm.site import configure, running_site
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(600)]

SECTIONS = """
[Size small]
instance_type = r5.large
price = 0.126

[Size medium]
instance_type = c5.2xlarge
price = 0.34

[Size large]
instance_type = c5.4xlarge
price = 0.68

[Partition small]
sizes = small

[Partition cloud]

[Partition strict]
sizes = small
"""


@pytest.fixture(scope="module", params=each_release("demand"))
def site(request, tmp_path_factory):
    accounting = request.param == "22.05"

    def set_up(cluster, config_path):
        configure(cluster, config_path, start_accounting(cluster) if accounting else "")

    with running_site(request.param, tmp_path_factory.mktemp("site"), SECTIONS, set_up, slurm_keys="") as site:
        if accounting:
            sacctmgr(site.cluster, "add qos one MaxJobsPerUser=1")
            sacctmgr(site.cluster, "add account lab")
            sacctmgr(site.cluster, "add account dept GrpTRES=cpu=4")
            sacctmgr(site.cluster, "add account team parent=dept")
            sacctmgr(site.cluster, "add user job account=lab,team defaultaccount=lab qos=normal,one")
        yield site


def submit(site, options):
    return Job(site.cluster, ["--time=30", *options.split()], "true")


def told(site, job, words):
    def reasons():
        return [request["reason"] for request in site.requests_for(job)]

    wait_for(lambda: any(words in reason for reason in reasons()), f"job {job.id} to be told of {words}")


def launched_cores(site):
    """The CPUs of each node that this test has caused, by partition, once its jobs have started."""
    lines = site.cluster.run("sinfo", "--Node", "--noheader", "--format=%R %c").splitlines()
    assert len(lines) == len(site.launched())
    cores = {}
    for partition, count in map(str.split, lines):
        insort(cores.setdefault(partition, []), int(count))
    return cores


def clear(site):
    site.cluster.run("scancel", "--user=job")
    site.until_nothing_is_left()
    site.forget_launches()


def test_jobs_of_many_tasks_or_components_run_on_the_cheapest_nodes_that_will_do(site):
    spread = "-p small -n8 --mem-per-cpu=4G", "-p cloud -n9 --mem-per-cpu=1G"
    heterogeneous = "-p strict --mem=1G : -p strict --mem=1G --time=30"
    for job in [submit(site, options) for options in (*spread, heterogeneous)]:
        job.until_started()
    assert launched_cores(site) == {"small": [2, 2, 2, 2], "cloud": [2, 8], "strict": [2, 2]}
    clear(site)


def test_a_job_runs_in_its_second_partition_if_the_first_has_too_few_whole_cores(site):
    submit(site, "-p small,cloud -c4 --hint=nomultithread --mem=1G").until_started()
    assert launched_cores(site) == {"cloud": [8]}
    clear(site)


def test_a_range_of_nodes_gets_one_and_a_job_that_excludes_that_gets_another(site):
    first = submit(site, "-p cloud -N1-4 --cores-per-socket=4 --mem=1G").until_started().node
    assert launched_cores(site) == {"cloud": [8]}
    assert submit(site, f"-p cloud --exclude={first} --mem=1G").until_started().node != first
    assert launched_cores(site) == {"cloud": [2, 8]}
    clear(site)


def test_nothing_is_launched_for_a_job_that_slurm_would_not_start(site):
    scontrol = lambda words: site.cluster.run("scontrol", *words.split())  # noqa: E731
    scontrol("update PartitionName=strict MaxNodes=2 MaxTime=60")
    scontrol("update PartitionName=small State=DOWN")
    scontrol("create reservation Reservation=mend StartTime=now+3hours Duration=60 Users=root Flags=maint Nodes=ALL")
    for options, words in {
        "-p strict -N3": "MaxNodes=2",
        "-p small,strict --time=90": "Partition small is DOWN",
        "-p strict,small --time=90": "MaxTime",
        "-p cloud,strict --time=600": "reservation mend",
        "-p cloud --sockets-per-node=2": "sockets",
        "-p cloud : -p strict -N3 --time=30": "component 1",
        "-p cloud : -p cloud -c64 --time=30": "No size can hold it",
    }.items():
        told(site, submit(site, options), words)
    # Slurm's own reason for these three may be all that they are told.
    for options in ("-p small", "-p strict --time=90", "-p cloud --time=600"):
        submit(site, options)
    # The first of this one's partitions is down, and it ends before the reservation.
    submit(site, "-p small,strict").until_started()
    assert launched_cores(site) == {"strict": [2]}
    site.cluster.run("scancel", "--user=job")
    scontrol("delete ReservationName=mend")
    scontrol("update PartitionName=small State=UP")
    clear(site)


@pytest.mark.parametrize("site", each_release("demand")[:1], indirect=True)
def test_limits_on_a_user_and_an_account_bound_the_nodes(site):
    never = submit(site, "-p small --qos=one -c64")  # it is first in line, and must not use up the user's one turn
    jobs = [submit(site, "-p small --qos=one -c2") for _ in range(6)]
    array = submit(site, "-p small --account=team -c2 --array=1-6")
    jobs[0].until_started()
    array.until_started(times=2)
    assert launched_cores(site) == {"small": [2, 2, 2]}
    jobs[0].let_end()
    jobs[1].until_started()
    assert len(site.launched()) <= 4  # a look between the two jobs may find the node still busy, or stop it as idle
    for job in jobs:
        job.let_end()
    array.finish(tasks=6)
    jobs[-1].finish()
    assert never.states() == {"PENDING"}
    clear(site)
