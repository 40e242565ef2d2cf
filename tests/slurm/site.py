"""A site set up as the manual says: Slurm configured by `slurm-config`, the daemon as a process, and a cloud."""

from contextlib import ExitStack, contextmanager

from nodemanager.boot.slurm_files import FILE_NAMES
from tests.cli.running import invoke
from tests.slurm.cluster import new_cluster
from tests.slurm.jobs import Job
from tests.slurm.nodes import SlurmNodes
from tests.support.daemon_process import DaemonProcess
from tests.support.faulty_cloud import FaultyCloud
from tests.support.waiting import wait_for

_SECTIONS = """
[Size roomy]
instance_type = m4.large
cores = 2
scratch = 500
price = 0.10

[Size fitted]
instance_type = m4.large
cores = 2
max_scratch = 1T
price = 0.10

[Partition batch]
sizes = fitted

[Partition fixed]
sizes = roomy
"""
_SLURM = """
[Slurm]
conf = {cluster.conf}
bin_dir = {cluster.bin_dir}
poll_time = 0.3s
"""
# One release for each way: from the image, and from the controller.
_WHERE_NODES_GET_THEIR_CONF = {"22.05": "", "24.11": "controller = head"}


def configure(cluster, config_path, lines="", default=None):
    """Start Slurm from what `slurm-config` prints and these lines. `default` names the default partition."""

    def printed(*options):
        result = invoke("slurm-config", "-c", config_path, *options)
        assert result.exit_code == 0, result.output
        return result.stdout

    for name in FILE_NAMES:
        (cluster.etc / name).write_text(printed("--file", name))
        (cluster.etc / name).chmod(0o755)
    ours = printed("--hooks-dir", cluster.etc)
    return cluster.start(ours.replace(f"PartitionName={default} ", f"PartitionName={default} Default=YES ") + lines)


@contextmanager
def running_site(
    version,
    folder,
    sections=_SECTIONS,
    set_up=configure,
    idle_timeout="1s",
    conf_in_image=False,
    slurm_keys="hide_threads = true",
):
    """`set_up(cluster, config_path)` writes Slurm's files and starts it. `slurm_keys` are added to [Slurm]."""
    with ExitStack() as stack:
        cluster = stack.enter_context(new_cluster(version))
        cloud = stack.enter_context(FaultyCloud())
        sections = f"{sections}{_SLURM}{slurm_keys}\n".format(cluster=cluster) + (
            "" if conf_in_image else _WHERE_NODES_GET_THEIR_CONF[version]
        )
        cluster.conf.touch()  # the daemon's config names it
        daemon = stack.enter_context(
            DaemonProcess(folder, cloud, sizes=sections, daemon=f"idle_timeout = {idle_timeout}")
        )
        set_up(cluster, daemon.config_path)
        nodes = stack.enter_context(SlurmNodes(cloud, cluster))
        yield Site(cluster, cloud, daemon.start().until_ready(), nodes)


class Site:
    def __init__(self, cluster, cloud, daemon, nodes):
        self.cluster, self.cloud, self.daemon, self.nodes = cluster, cloud, daemon, nodes
        self._earlier_launches = 0

    def submit(self, *options, partition="batch", then="true"):
        return Job(self.cluster, [f"--partition={partition}", "--mem=1G", "--time=30", *options], then)

    def launched(self):
        """The ids of the instances that this test has caused."""
        return [id for launch in self.cloud.launches[self._earlier_launches :] for id in launch.instance_ids]

    def forget_launches(self):
        self._earlier_launches = len(self.cloud.launches)

    def slurm_nodes(self):
        """The partitions of each node that Slurm has, by name. Slurm hides the placeholders."""
        partitions = {}
        for line in self.cluster.run("sinfo", "--all", "--Node", "--noheader", "--format=%N %R").splitlines():
            name, partition = line.split()
            partitions.setdefault(name, []).append(partition)
        return partitions

    def requests_for(self, job):
        requests = self.daemon.get("/v1/requests")["requests"]
        return [request for request in requests if request["id"] == f"slurm/{job.id}"]

    def until_nothing_is_left(self):
        wait_for(lambda: not self.daemon.get("/v1/nodes")["nodes"], "the daemon's nodes to be gone", timeout=60)
        assert self.cloud.leftovers() == []
        assert self.slurm_nodes() == {}
        assert "Traceback" not in self.daemon.log
