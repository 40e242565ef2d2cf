"""`slurm-config`'s output, the join script, the hooks and `check --cloud`'s findings, against real Slurm."""

import re
import shlex
import shutil
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources import files

import pytest

from nodemanager.config.load import read_config
from nodemanager.model.settings import Pool
from nodemanager.slurm.checking import doubts_about, lacks_of, read_cluster
from nodemanager.slurm.gains import gains_for
from tests.cli.running import invoke
from tests.slurm.cluster import each_release, new_cluster
from tests.slurm.site import configure
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slurm

CONFIG = """
[Daemon]
default_time_limit = 8h
[Size m6i.large]
scratch = 500
[Partition cloud]
[Partition spot-2]
[Slurm]
bin_dir = bin
controller = 10.77.0.1
"""
OWN_PARTITION = "NodeName=own State=FUTURE TmpDisk=9000\nPartitionName=own Nodes=own\n"


def printed(cluster, *arguments):
    result = invoke(*arguments, "-c", cluster.folder / "nodes.ini")
    assert result.exit_code == 0, result.output
    return result.stdout


@contextmanager
def cluster_with_config(version):
    with new_cluster(version) as cluster:
        (cluster.folder / "nodes.ini").write_text(CONFIG)
        yield cluster


@pytest.fixture(scope="module", params=each_release("setup"))
def cluster(request):
    with cluster_with_config(request.param) as cluster:
        yield configure(cluster, cluster.folder / "nodes.ini", OWN_PARTITION, default="cloud")


def settings_of(cluster):
    return read_config(cluster.folder / "nodes.ini").settings


def pending_gres(cluster, job):
    state, gres = cluster.run("squeue", "-h", "-j", job, "-o", "%T %b").split()
    cluster.run("scancel", job)
    assert state == "PENDING"
    return re.sub("gres[:/]", "", gres)


@pytest.mark.parametrize(
    ("options", "gres"),
    [
        ("--tmp=400G", "scratch:400"),
        ("--tmp=1025M --gres=gpu:1 -p spot-2", "gpu:1,scratch:2"),
        ("--tmp=2G --gres=scratch:1k", "scratch:1024"),
        ("--tmp=9G --gres=scratch:1 -p cloud,spot-2", "scratch:9"),
        ("--tmp=2G --gres=none", "scratch:2"),
        ("--tmp=100T --mem=10T -c 500", "scratch:102400"),
        ("-N 10 -C m6i.large", "N/A"),
        ("--tmp=1G -p own", "N/A"),
        ("--tmp=1G -p own,cloud", "N/A"),
    ],
)
def test_jobs_wait_in_an_empty_partition_and_tmp_becomes_scratch_in_ours(cluster, options, gres):
    assert pending_gres(cluster, cluster.sbatch(*options.split())) == gres


@pytest.mark.parametrize(("options", "limit"), [((), "8:00:00"), (("--time=2-0",), "2-00:00:00")])
def test_a_job_that_names_no_time_gets_the_configs_default(cluster, options, limit):
    job = cluster.sbatch(*options)
    shown = cluster.run("squeue", "-h", "-j", job, "-o", "%l").strip()
    cluster.run("scancel", job)
    assert shown == limit


def test_raising_a_waiting_jobs_tmp_raises_its_scratch(cluster):
    job = cluster.sbatch("--tmp=1G", "--gres=gpu:1")
    cluster.run("scontrol", "update", f"JobId={job}", "MinTmpDiskNode=5000")
    assert pending_gres(cluster, job) == "gpu:1,scratch:5"


def test_a_node_joins_its_own_partition_and_a_job_has_a_private_tmpdir_while_it_runs(cluster):
    user_data = printed(cluster, "user-data", "m6i.large", "--partition", "cloud")
    lines = re.findall(r"(?m)^(NODEMANAGER_\w+)=([^$\n]*)$", user_data)
    script = shutil.copy(files("nodemanager.boot_scripts") / "slurm-join.sh", cluster.folder)
    host = cluster.add_host()
    host.start("bash", script, "nm-1", "-D", variables={name: "".join(shlex.split(text)) for name, text in lines})
    (cluster.work / "precious").write_text("data")

    work = "stat -c '%n %U %a' $TMPDIR >seen; ln -s $PWD $TMPDIR/link; mkdir -m 0 $TMPDIR/shut; touch done"
    job = cluster.sbatch("--tmp=400G", "--mem=100", script=work)
    wait_for((cluster.work / "done").exists, "the job to run")
    wait_for(lambda: not host.path(f"/scratch/jobs/{job}").exists(), "the epilog")

    assert (cluster.work / "seen").read_text() == f"/scratch/jobs/{job} job 700\n"
    assert (cluster.work / "precious").read_text() == "data"
    node = read_cluster(settings_of(cluster).scheduler).nodes["nm-1"]
    assert (node["Partitions"], node["Gres"], node["TmpDisk"]) == ("cloud", "scratch:500", "512000")
    wait_for(lambda: cluster.run("sinfo", "-h", "-n", "nm-1", "-p", "cloud", "-o", "%t") == "idle\n", "an idle node")
    host.power_off()
    cluster.run("scontrol", "delete", "NodeName=nm-1")


def test_the_hooks_leave_other_nodes_alone(cluster):
    host = cluster.add_host()
    run = ("env", "SLURMD_NODENAME=own", "SLURM_JOB_UID=1000")
    host.path("/scratch/jobs/7").mkdir(parents=True)
    assert host.run(*run, "SLURM_JOB_ID=8", cluster.etc / "slurm-prolog.sh") == ""
    assert host.run(*run, "SLURM_JOB_ID=7", cluster.etc / "slurm-task-prolog.sh") == ""
    assert host.run(*run, "SLURM_JOB_ID=7", cluster.etc / "slurm-epilog.sh") == ""
    assert host.run("ls", "/scratch/jobs") == "7\n"


def test_a_cluster_made_from_slurm_config_lacks_nothing(cluster):
    settings = settings_of(cluster)
    live = read_cluster(settings.scheduler)
    assert (lacks_of(live, settings), doubts_about(live, settings)) == ([], [])
    assert "DefaultTime" not in "\n".join(gains_for(live, settings))


@pytest.mark.parametrize("version", ["22.05", "24.11"])
def test_each_lack_of_an_unprepared_cluster_comes_with_its_cure(version):
    with cluster_with_config(version) as cluster:
        cluster.start(
            "SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n"
            "NodeName=spare State=FUTURE Feature=nodemanager_cloud\n"
            "PartitionName=cloud Nodes=spare State=DOWN\nPartitionName=all Nodes=ALL\n"
        )
        settings = settings_of(cluster)
        live = read_cluster(settings.scheduler)
    settings = replace(settings, pools=(*settings.pools, Pool("all")))
    lacks, doubts = "\n".join(lacks_of(live, settings)), "\n".join(doubts_about(live, settings))

    for cure in (
        *("scratch to GresTypes", "lua to JobSubmitPlugins", "enable_configless", "CR_CPU_Memory", "TmpFS=/scratch"),
        *("MaxNodeCount=", "no partition spot-2", "Nodes=nodemanager_cloud", "all would get the nodes of cloud"),
        "refused while all is empty",
    ):
        assert cure in lacks
    assert ("TreeWidth" in lacks) == ("cloud_reg_addrs" in lacks) == (version == "22.05")
    for cure in ("slurm-epilog.sh", "PartitionName=cloud State=UP", "DefMemPerCPU", "jobs of over 1 node"):
        assert cure in doubts
    assert "DefaultTime" in "\n".join(gains_for(live, settings))
