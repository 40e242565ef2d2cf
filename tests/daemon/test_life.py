"""The production command, with only its config pointing at the embedded cloud."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from nodemanager.daemon import wiring
from tests.daemon.in_process import DaemonInProcess
from tests.daemon.restarts import stored_part
from tests.support.faults import Hang
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_request_gets_a_node_with_its_volume_and_afterwards_nothing_is_left(daemon, cloud, nodes):
    daemon.start().submit("align", scratch=450)
    request = daemon.until_state("align", "ready")
    node = daemon.get(f"/v1/nodes/{request['node']}")
    assert (node["size"], node["address"], node["requests"]) == (
        "m4.large_extra_storage",
        request["address"],
        ["align"],
    )
    scratch = max(cloud.client().describe_volumes()["Volumes"], key=lambda volume: volume["Size"])
    assert (scratch["VolumeType"], scratch["Attachments"][0]["InstanceId"]) == ("gp2", node["instance_id"])
    assert 500 < scratch["Size"] <= 511
    daemon.release("align")
    wait_for(lambda: not daemon.get("/v1/nodes")["nodes"], "the node to be gone")
    assert cloud.leftovers() == []
    assert "Stopping node-1 because it has been idle" in daemon.log


def test_the_first_answer_waits_for_the_first_listing_but_not_for_long(tmp_path, cloud, monkeypatch):
    with DaemonInProcess(tmp_path, cloud) as daemon, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(wiring, "FIRST_LISTING_SECONDS", 0.1)
        with cloud.inject("DescribeInstances", Hang()):
            assert "not been listed yet" in daemon.start().command("status").stdout
        daemon.stop()

        monkeypatch.setattr(wiring, "FIRST_LISTING_SECONDS", 60)
        with cloud.inject("DescribeInstances", Hang()) as listing:
            first_status = pool.submit(lambda: daemon.start().get("/v1/status"))
            wait_for(lambda: listing.calls, "the listing to begin")
            wait([first_status], timeout=0.5)
        assert first_status.result()["problems"] == []


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_restart_keeps_requests_and_nodes(daemon, cloud, nodes, how):
    daemon.start().submit("first")
    before = daemon.until_state("first", "ready")
    daemon.submit("second")
    getattr(daemon.process, how)()
    assert daemon.process.wait(20) == {"terminate": 0, "kill": -9}[how]
    assert cloud.running()
    daemon.start().until_state("second", "ready")
    assert stored_part(daemon.get("/v1/requests/first")) == stored_part(before)
    assert len(cloud.running()) == sum(len(launch.instance_ids) for launch in cloud.launches) == 2
    assert "Traceback" not in daemon.log
