"""Scratch grows under a real daemon that is killed, or whose IAM policy is too old, and no volume is leaked."""

from contextlib import ExitStack

import pytest

from nodemanager.config.load import read_config
from nodemanager.daemon.wiring import Daemon
from nodemanager.embedded.server import Credentials
from nodemanager.model.growth import GROWTH_TAG
from nodemanager.model.quantities import GIB
from tests.cli.running import invoke_for_json
from tests.support.daemon_process import DaemonProcess
from tests.support.faults import Hang, HoldReply
from tests.support.iam import Gate
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

FIXED = "[Size m4.large]\nprice = 0.1\nscratch = 100\n"
GROWING = f"{FIXED}max_scratch = 2T\n"
STEPS = ("CreateVolume", "AttachVolume", "ModifyInstanceAttribute")


@pytest.fixture
def daemon(tmp_path, cloud):
    with DaemonProcess(tmp_path, cloud, sizes=GROWING, forked=True) as process:
        yield process


def begin(daemon):
    daemon.submit("job", scratch="100G")
    daemon.until_state("job", "ready")


def extend(daemon, gib):
    reply = daemon.send("PATCH", "/v1/requests/job", {"scratch": f"{gib}G"})
    assert reply.status_code == 200, reply.text


def job(daemon):
    return daemon.get("/v1/requests/job")


def added(cloud):
    return cloud.client().describe_volumes(Filters=[{"Name": "tag-key", "Values": [GROWTH_TAG]}])["Volumes"]


def assert_grown(daemon, cloud, gib, volumes):
    wait_for(lambda: job(daemon)["scratch_bytes"] == gib * GIB, f"scratch to grow to {gib} GiB")
    marks = [[use["DeleteOnTermination"] for use in volume["Attachments"]] for volume in added(cloud)]
    assert marks == [[True]] * volumes


def test_a_kill_at_each_step_of_a_growth_doubles_and_leaks_no_volume(daemon, cloud, nodes):
    begin(daemon.start())
    effects = Hang(), HoldReply()
    for number, effect in enumerate(effects, 1):
        with ExitStack() as stack:
            faults = [stack.enter_context(cloud.inject(action, effect, times=1)) for action in STEPS]
            extend(daemon, gib := 100 + 100 * number)
            for fault in faults:
                wait_for(lambda fault=fault: fault.calls, f"{fault.action} to be sent")
                daemon.kill()
                daemon.start()
            # A call that hangs arrives only after the new daemon has done the step again.
            assert_grown(daemon, cloud, gib, volumes=number)
    with cloud.inject("CreateVolume", HoldReply(), times=1):
        extend(daemon, 900)
        wait_for(lambda: len(added(cloud)) > len(effects), "one more volume to be made")
        daemon.kill()
        cloud.end(cloud.running()[0].instance_id)
    daemon.start().until_state("job", "ended")
    wait_for(lambda: not cloud.leftovers(), "the volume that no node took to be deleted")
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize("is_old", [False, True])
def test_the_printed_policy_lets_scratch_grow_and_an_older_one_refuses_it_cleanly(daemon, cloud, nodes, is_old):
    daemon.config_path.write_text(daemon.config_text(sizes=FIXED if is_old else GROWING))
    gate, policy = Gate(cloud), invoke_for_json("iam-policy", "-c", daemon.config_path, "--no-imports")
    daemon.config_path.write_text(daemon.config_text(sizes=GROWING))
    cloud.credentials = Credentials(*gate.credentials)  # simulated nodes ask the cloud for their volumes' sizes
    with gate.in_force(policy), Daemon(read_config(daemon.config_path, to_run=True), credentials=gate.credentials):
        begin(daemon)
        extend(daemon, 300)
        if is_old:
            wait_for(lambda: "iam-policy" in (job(daemon)["growth_reason"] or ""), "the refusal to be explained")
            assert (job(daemon)["state"], job(daemon)["scratch_bytes"]) == ("ready", 100 * GIB)
        else:
            wait_for(lambda: job(daemon)["scratch_bytes"] == 300 * GIB, "scratch to grow")
            *_, grown = volumes = invoke_for_json("down", "--json", "--url", daemon.url)["volumes"]
            assert (len(volumes), grown["size_gib"] >= 200) == (2, True)
            assert grown["price"] == pytest.approx(grown["size_gib"] * 0.1 / 730, rel=0.01)
        daemon.release("job")
        wait_for(lambda: not cloud.running(), "the node to be stopped")
    assert {ask.action for ask in gate.denied} == ({"ec2:CreateVolume", "ec2:CreateTags"} if is_old else set())
    assert cloud.leftovers() == []
