"""The state's disk fills up. A limit on the size of the process's files stands in for that."""

import resource
from contextlib import contextmanager
from datetime import datetime

import pytest

from tests.support.daemon_process import DaemonProcess
from tests.support.faults import HoldReply
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")]


@contextmanager
def full_disk(daemon):
    """Every commit is appended to SQLite's log, which is already past this size. The daemon's own log is not."""
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (16_384, before[1]))
    yield
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, before)


def test_a_full_disk_refuses_changes_launches_nothing_and_needs_no_restart(daemon, cloud, nodes):
    """The disk fills with one node busy and the reply to another's launch still to come."""
    daemon.start().submit("busy")
    busy = daemon.until_state("busy", "ready")
    with cloud.inject("RunInstances", HoldReply()) as held:
        daemon.submit("launching")
        wait_for(lambda: len(cloud.running()) == 2, "the launch to act")
        with full_disk(daemon):
            held.lift()
            for method, name, body in (("PUT", "refused", {"cores": 2}), ("DELETE", "busy", None)):
                reply = daemon.send(method, f"/v1/requests/{name}", body)
                assert (reply.status_code, "could not be stored" in reply.text) == (503, True)
            daemon.until_problem("The state can't be stored")
            assert "The state can't be stored" in daemon.command("status").stdout
            assert daemon.send("GET", "/v1/requests/refused").status_code == 404
            assert daemon.get("/v1/requests/busy") | {"cost": busy["cost"]} == busy
            assert len(cloud.launches) == 2
    daemon.until_ready().until_state("launching", "ready")
    daemon.submit("later")
    daemon.until_state("later", "ready")
    assert "The state can be stored again." in daemon.log
    daemon.kill()
    requests = daemon.start().get("/v1/requests")["requests"]
    assert {r["id"]: r["state"] for r in requests} == dict.fromkeys(("busy", "launching", "later"), "ready")
    assert len(cloud.launches) == len(cloud.running()) == 3


def test_a_node_is_not_blamed_for_reports_that_could_not_be_stored(tmp_path, cloud, nodes):
    """The disk is full for longer than boot_timeout, and all that while the node's reports get 503."""
    nodes.alter = lambda report: None
    with DaemonProcess(tmp_path, cloud, daemon="boot_timeout = 3s", forked=True) as daemon:
        daemon.start().submit("a")
        (node,) = wait_for(lambda: daemon.get("/v1/nodes?state=booting")["nodes"], "the node to be booting")
        with full_disk(daemon):
            daemon.until_problem("The state can't be stored")
            listed_at = datetime.fromisoformat(daemon.get("/v1/status")["listed_at"])
            wait_for(lambda: (datetime.now(listed_at.tzinfo) - listed_at).total_seconds() > 5, "boot_timeout to pass")
        assert daemon.until_ready().get(f"/v1/nodes/{node['id']}")["state"] == "booting"
        nodes.alter = lambda report: report
        assert daemon.until_state("a", "ready")["node"] == node["id"]
