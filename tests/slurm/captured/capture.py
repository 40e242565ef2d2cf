"""Captures the replies in this folder from a private cluster: python -m tests.slurm.captured.capture VERSION"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from nodemanager.slurm.replies import JobRecord
from tests.slurm.cluster import Cluster
from tests.slurm.releases import release
from tests.support.waiting import wait_for

CONF = """\
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
MaxNodeCount=100
TreeWidth=65533
SlurmctldParameters=cloud_reg_addrs
GresTypes=scratch,gpu,fpga
Licenses=tool:1
NodeName=big[1-4] State=FUTURE CPUs=512 RealMemory=4000000 TmpDisk=9000000 Gres=scratch:9000,gpu:a100:8,fpga:1 \
Feature=nodemanager,m6i.large,infiniband
NodeSet=joined Feature=joined
PartitionName=cloud Nodes=big[1-4] Default=YES
PartitionName=secret Nodes=big[1-4] Hidden=YES
PartitionName=other Nodes=big[1-4]
PartitionName=live Nodes=joined
"""
NODE = "CPUs=4 RealMemory=4000 TmpDisk=2097152 Gres=scratch:2048 Feature=joined"
NODES = ("nm-busy", "nm-suspended", "nm-idle", "nm-drained", "nm-repair", "nm-down")
PENDING = {
    "plain": "",
    "threads": "-c8 --mem=16G --time=90 --tmp=400G",
    "per-cpu": "-n3 -c2 --mem-per-cpu=2G",
    "mincpus": "--mincpus=6",
    "all-memory": "--mem=0",
    "exclusive": "--exclusive",
    "small-tmp": "--tmp=1500M",
    "gres": "--tmp=10G --gres=scratch:2048",
    "typed-gpus": "--gres=gpu:a100:2",
    "job-gpus": "-N2 --gpus=4 --cpus-per-gpu=3 --mem-per-gpu=1G",
    "task-gpus": "-n3 --gpus-per-task=1",
    "two-nodes": "-N2 --ntasks-per-node=4 -c2",
    "wide": "-n200",
    "tasks-per-node": "-n12 --ntasks-per-node=4",
    "array": "--array=1-9:2,20",
    "scattered": "--array=" + ",".join(str(n * n) for n in range(31)),
    "throttled": "--array=1-100%2",
    "several": "-p other,secret",
    "elsewhere": "-p other",
    "nice": "--nice=1000",
    "held": "--hold",
    "dependent": "--dependency=afterok:1",
    "later": "--begin=now+1day",
    "licensed": "-p live -L tool",
    "fpga": "--gres=fpga:1",
    "nodelist": "-p live -w nm-busy -c4",
    "infiniband": "-C infiniband",
    "our-features": "-C nodemanager&m6i.large",
    "cancelled": "",
}


def fill(cluster):
    def start(name, options):
        job = cluster.sbatch("-J", name, "-p", "live", *options.split(), script="sleep 600")
        wait_for(lambda: "RUNNING" in cluster.run("squeue", "-n", name, "-o", "%T"), f"{name} to start")
        return job

    for name in NODES:
        cluster.add_node(name, NODE)
    start("running", "-w nm-busy -c2 --mem=1G --gres=scratch:1024 -L tool")
    cluster.run("scontrol", "suspend", start("suspended", "-w nm-suspended"))
    for name, state, reason in (
        ("nm-drained", "DRAIN", "nodemanager: retiring"),
        ("nm-repair", "DRAIN", "bad fan"),
        ("nm-down", "DOWN", "unplugged"),
    ):
        cluster.run("scontrol", "update", f"NodeName={name}", f"State={state}", f"Reason={reason}")
    start("started-array", "--array=1-9%3 -c2 --exclude=nm-suspended,nm-idle")
    jobs = {name: cluster.sbatch("-J", name, *options.split()) for name, options in PENDING.items()}
    cluster.run("scancel", jobs["cancelled"])
    wait_for(lambda: "None" not in cluster.run("squeue", "-n", "licensed", "-o", "%r"), "a scheduling pass")


def save(cluster, name, program, *arguments):
    environment = os.environ | {"SLURM_BITSTR_LEN": "0"}
    text = subprocess.run([cluster.bin_dir / program, *arguments], capture_output=True, env=environment).stdout
    if text:
        text = tidy(json.loads(text)).replace(str(cluster.folder), "/cluster").encode()
    Path(__file__).with_name(f"{cluster.release.version}-{name}.json").write_bytes(text)


def tidy(reply):
    """One record to a line. To keep the files small, only the job `threads` keeps the fields that we don't read."""
    for node in reply.get("nodes", ()):
        node["operating_system"] = "Linux"
    for job in reply.get("jobs", ()):
        if job["name"] != "threads":
            for field in job.keys() - {"account", "name", *JobRecord.__struct_fields__}:
                del job[field]
    text = json.dumps(reply, separators=(",", ":"))
    return re.sub(r'(?=\{"(account|architecture)")', "\n", text) + "\n"


def main(version):
    nodes = ("sinfo", "--all", "--json") if version == "22.05" else ("scontrol", "--all", "--json", "show", "nodes")
    with Cluster(release(version)) as cluster:
        fill(cluster.start(CONF))
        save(cluster, "nodes", *nodes)
        save(cluster, "queue", "squeue", "--all", "--json")
        cluster.stop_controller()
        save(cluster, "nodes-stopped", *nodes)
        save(cluster, "queue-stopped", "squeue", "--all", "--json")


if __name__ == "__main__":
    main(sys.argv[1])
