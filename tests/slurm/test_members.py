"""Nodes that real Slurm refuses, drains, misjudges or loses, the order in which they join, and warm ones."""

import signal
from contextlib import contextmanager

import pytest

from nodemanager.model.scheduler import Orders
from nodemanager.model.settings import SchedulerSettings, Settings
from nodemanager.slurm.client import sync
from tests.slurm.cluster import each_release
from tests.slurm.site import running_site
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(600)]

_SECTIONS = """
[Size roomy]
instance_type = m4.large
cores = 2
scratch = 500
price = 0.10

[Size dear]
instance_type = m4.xlarge
cores = 4
scratch = 2T
price = 0.40

[Size gpu]
instance_type = g4dn.xlarge
price = 0.50

[Partition mixed]
sizes = roomy, dear

[Partition gpus]
sizes = gpu

[Partition batch]
sizes = roomy

[Partition fixed]
sizes = roomy
"""


@pytest.fixture(scope="module", params=each_release("members"))
def shared_site(request, tmp_path_factory):
    with running_site(request.param, tmp_path_factory.mktemp("site"), _SECTIONS) as site:
        yield site


@pytest.fixture
def site(shared_site):
    shared_site.forget_launches()
    return shared_site


def warnings(site):
    return " ".join(site.daemon.get("/v1/status")["warnings"])


def events(site, kind):
    return [event["message"] for event in site.daemon.get("/v1/events?limit=1000")["events"] if event["kind"] == kind]


def is_running(site, node):
    return site.nodes.instance_ids[node] in {machine.instance_id for machine in site.cloud.running()}


@contextmanager
def config_with(site, old, new):
    path = site.daemon.config_path
    before = path.read_text()
    try:
        path.write_text(before.replace(old, new))
        site.daemon.process.send_signal(signal.SIGHUP)
        yield
    finally:
        path.write_text(before)
        site.daemon.process.send_signal(signal.SIGHUP)


def test_a_node_that_slurm_refuses_is_a_failed_boot_and_its_jobs_request_cannot_be_changed(site):
    job, cause = site.submit("--gres=gpu:1", partition="gpus"), "gres/gpu count reported lower than configured"
    wait_for(lambda: cause in warnings(site), "Slurm's reason in the status", timeout=60)
    wait_for(lambda: any(cause in request["reason"] for request in site.requests_for(job)), "it in the job's reason")
    assert len(site.launched()) == 1
    for method, body in (("DELETE", None), ("PATCH", {"time_limit": "2h"}), ("PATCH", {"scratch": "10G"})):
        reply = site.daemon.send(method, f"/v1/requests/slurm/{job.id}", body)
        assert (reply.status_code, "in Slurm" in reply.text) == (409, True), reply.text
    assert site.daemon.send("PUT", f"/v1/requests/slurm/{job.id}", {"cores": 1}).status_code == 400
    site.cluster.run("scancel", job.id)
    site.until_nothing_is_left()


def test_an_administrators_drain_holds_a_node_and_neither_a_reconfigure_nor_slurms_own_drain_does(site):
    jobs = [site.submit("--exclusive") for _ in range(3)]
    held, reconfigured, failing = (job.until_started().node for job in jobs)
    site.cluster.run("scontrol", "update", f"NodeName={held}", "State=DRAIN", "Reason=bad fan")
    site.cluster.run("scontrol", "reconfigure")
    # The epilog fails where something is still mounted in a job's directory.
    busy = f"{jobs[2].runs()[0].tmpdir}/busy"
    site.nodes.host(failing).run("sh", "-c", f"mkdir {busy} && mount -t tmpfs tmpfs {busy}")
    for job in (jobs[0], jobs[2]):
        job.finish()
    wait_for(lambda: not is_running(site, failing), "the node whose epilog failed to stop", timeout=60)
    assert any("Epilog error" in message for message in events(site, "node.draining"))
    assert is_running(site, reconfigured)
    jobs[1].finish()
    wait_for(lambda: not is_running(site, reconfigured), "the reconfigured node to stop", timeout=60)
    assert is_running(site, held)
    assert "bad fan" in warnings(site)
    site.cluster.run("scontrol", "update", f"NodeName={held}", "State=RESUME")
    site.until_nothing_is_left()


def test_a_small_job_takes_no_dear_node_whether_that_is_up_first_or_both_are(site):
    def is_cheap(report):
        return report["scratch_bytes"] < 2**40

    waits = len(events(site, "node.waiting"))
    with site.nodes.booting_slowly(is_cheap):
        small = site.submit("--time=7-0", partition="mixed")
        wait_for(site.launched, "the cheap node's launch")
        big = site.submit("--tmp=1900G", "-c4", partition="mixed")
        wait_for(lambda: len(events(site, "node.waiting")) > waits or small.runs(), "the dear node to be up")
    cheap, dear = small.until_started().node, big.until_started().node
    assert cheap != dear
    with config_with(site, "idle_timeout = 1s", "idle_timeout = 1h"):
        wait_for(lambda: "idle_timeout" in str(events(site, "config.changed")), "the edit to be read")
        weights = dict(line.split() for line in site.cluster.run("sinfo", "-hN", "-o", "%N %w").splitlines())
        assert int(weights[dear]) > int(weights[cheap]) > 1
        small.finish()
        big.finish()
        later = site.submit(partition="mixed")
        assert later.until_started().node == cheap
        later.finish()
    site.until_nothing_is_left()
    assert len(site.launched()) == 2


def test_a_warm_node_takes_a_job_and_is_replaced_and_a_retry_may_exclude_the_lost_one(site):
    with config_with(site, "[Partition fixed]", "[Partition fixed]\nmin_nodes = 1"):
        (lost,) = wait_for(site.slurm_nodes, "the warm node to join", timeout=60)
        site.cloud.end(site.nodes.instance_ids[lost])
        (warm,) = wait_for(lambda: site.slurm_nodes().keys() - {lost}, "another to join", timeout=60)
        wait_for(lambda: lost not in site.slurm_nodes(), "the lost node to go")
        retry = site.submit(f"--exclude={lost}", partition="fixed")
        assert retry.until_started().node == warm
        retry.finish()
    site.until_nothing_is_left()
    assert len(site.launched()) == 2


def test_a_name_is_kept_over_a_restart_until_it_is_forgotten(site):
    cluster = site.cluster
    settings = Settings(scheduler=SchedulerSettings(bin_dir=cluster.bin_dir, conf=cluster.conf))

    def is_known():
        return "Invalid node" not in cluster.run("sh", "-c", "sbatch -p batch --test-only -x old --wrap true 2>&1; :")

    cluster.add_node("old", "CPUs=1").power_off()
    view = sync(settings, Orders(abandon=("old",), count_places=True))
    assert ("old" in view.members, view.places > 1000, is_known()) == (False, True, True)
    cluster.stop_controller()
    cluster.start_controller()
    assert is_known()
    cluster.run("scontrol", "reconfigure")
    assert is_known()
    assert sync(settings, Orders(forget=("never", "old"))).forgotten == {"never", "old"}
    assert not is_known()
