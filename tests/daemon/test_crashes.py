"""The process is killed, or a part of it fails, and neither money nor work is lost."""

import threading
from itertools import count
from random import Random

import pytest
import requests

from nodemanager.cloud.ec2.cloud import Ec2Cloud
from tests.daemon.in_process import DaemonInProcess
from tests.daemon.instances import launched, running, served_by
from tests.daemon.restarts import stored_part
from tests.support.daemon_process import DaemonProcess
from tests.support.faults import Hang, HoldReply, Refuse
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

# Loaded by a daemon's Python in place of `-m nodemanager`.
WITH_A_BUG = """
import runpy
from nodemanager.fleet import events, reconcile

def apply(state, event, now, sound=reconcile.apply):
    if isinstance(event, events.Release):
        raise ZeroDivisionError
    return sound(state, event, now)

reconcile.apply = apply
runpy.run_module("nodemanager", run_name="__main__")
"""


def assert_one_instance_each(daemon, cloud, request_ids):
    """Each request fills a node, and none has been released, so any other instance is a double."""
    serving = [served_by(daemon, request_id) for request_id in request_ids]
    assert sorted(serving) == sorted(launched(cloud)) == sorted(running(cloud))


def assert_nothing_is_left(daemon, cloud):
    wait_for(lambda: not daemon.get("/v1/nodes")["nodes"], "every node to be gone")
    assert cloud.leftovers() == []
    assert "Traceback" not in daemon.log


def test_a_kill_at_each_step_of_a_nodes_life_doubles_and_leaks_nothing(daemon, cloud, nodes):
    """Killed on acknowledging, with a launch on its way, with its reply held, during a boot and during a stop."""
    daemon.start().submit("acknowledged")
    daemon.kill()
    assert_one_instance_each(daemon.start(), cloud, served := ["acknowledged"])

    with cloud.inject("RunInstances", Hang(), times=1) as hang:
        daemon.submit("on-its-way")
        wait_for(lambda: hang.calls, "the launch to be sent")
        daemon.kill()
        assert len(launched(cloud)) == 1
        # The dead daemon's call arrives only after the new one has made it again.
        daemon.start().until_state("on-its-way", "ready")
    assert_one_instance_each(daemon, cloud, served := [*served, "on-its-way"])

    with cloud.inject("RunInstances", HoldReply()):
        daemon.submit("unanswered")
        wait_for(lambda: len(launched(cloud)) == 3, "the launch to act")
        daemon.kill()
    assert_one_instance_each(daemon.start(), cloud, served := [*served, "unanswered"])

    nodes.alter = lambda report: None
    daemon.submit("booting")
    wait_for(lambda: daemon.get("/v1/nodes?state=booting")["nodes"], "the node to be booting")
    daemon.kill()
    nodes.alter = lambda report: report
    assert_one_instance_each(daemon.start(), cloud, served := [*served, "booting"])

    # The dead daemon's call stays hanging, so it is the new one that must stop the nodes.
    with cloud.inject("TerminateInstances", Hang(), times=1) as hang:
        for request_id in served:
            daemon.release(request_id)
        wait_for(lambda: hang.calls, "a termination to be sent")
        daemon.kill()
        assert cloud.running()
        assert_nothing_is_left(daemon.start(), cloud)
    assert len(launched(cloud)) == 4
    assert {daemon.get(f"/v1/requests/{request_id}")["state"] for request_id in served} == {"ended"}


def test_kills_at_random_moments_lose_no_acknowledged_request(tmp_path, cloud, nodes):
    """Requests stream in, and the daemon dies as a call to the cloud, picked by the seed, arrives."""
    random, names, acknowledged = Random(4), (f"job-{number}" for number in count()), set()

    def kill_at_call(number):
        calls, killed = count(), threading.Event()

        def strike(call):
            if next(calls) == number:
                daemon.process.kill()
                killed.set()
            return False

        cloud.inject("*", Hang(), when=strike)
        return killed

    with DaemonProcess(tmp_path, cloud, daemon="idle_timeout = 0.5s\nmax_nodes = 20", forked=True) as daemon:
        for _ in range(3):
            daemon.start()
            killed = kill_at_call(random.randrange(1, 6))
            try:
                for _ in range(4):
                    daemon.submit(name := next(names))
                    acknowledged.add(name)
            except requests.RequestException:
                pass  # it may or may not have been stored
            wait_for(killed.is_set, "the chosen call")
            daemon.kill()
        known = {request["id"] for request in daemon.start().get("/v1/requests")["requests"]}
        assert acknowledged and acknowledged <= known
        assert_one_instance_each(daemon, cloud, known)
        for request_id in known:
            daemon.release(request_id)
        assert_nothing_is_left(daemon, cloud)


def test_a_launch_whose_worker_raises_is_made_again_and_not_doubled(tmp_path, cloud, nodes, monkeypatch, caplog):
    """A bug strikes after the cloud has acted. Later the cloud can't be listed, which the probes show."""
    sound, bugs = Ec2Cloud.launch, [KeyError("a bug")]

    def launch(self, order):
        instances = sound(self, order)
        if bugs:
            raise bugs.pop()
        return instances

    monkeypatch.setattr(Ec2Cloud, "launch", launch)
    with DaemonInProcess(tmp_path, cloud) as daemon:
        daemon.start().submit("a")
        daemon.until_state("a", "ready")
        daemon.submit("b")
        assert_one_instance_each(daemon, cloud, ["a", "b"])
        assert "StartInstances was given up because its worker failed with KeyError" in caplog.text
        with cloud.inject("DescribeInstances", Refuse("UnauthorizedOperation", 403)):
            daemon.until_problem("The listing is stale")
            assert daemon.send("GET", "/healthz").ok
        daemon.until_ready()


def test_a_bug_in_the_core_ends_the_process_and_a_restart_goes_on(daemon, cloud, nodes):
    """The caller gets 503, the exit status lets a service manager restart it, and the half-made change is gone."""
    sound, daemon.program = daemon.program, ["-c", WITH_A_BUG]
    daemon.start().submit("a")
    before = daemon.until_state("a", "ready")
    reply = daemon.send("DELETE", "/v1/requests/a")
    assert (reply.status_code, "is stopping" in reply.text) == (503, True)
    assert daemon.process.wait(30) == 1
    assert "FleetActor failed with ZeroDivisionError" in daemon.log
    daemon.program = sound
    assert stored_part(daemon.start().get("/v1/requests/a")) == stored_part(before)
