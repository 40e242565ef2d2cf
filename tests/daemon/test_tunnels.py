"""The daemon with no node_url, and a real sshd. The test plays the node's agent."""

import json
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from nodemanager.embedded.nodes import scratch_bytes_of, variables_in
from nodemanager.model.reports import CONSOLE_MARKER
from nodemanager.model.ssh_keys import read_public_key
from nodemanager.ssh import CONFIG_VARIABLE
from tests.daemon.in_process import DaemonInProcess
from tests.daemon.sshd import MISSING, ROOT, Sshd, descendants, is_running, new_key
from tests.support.daemon_process import DaemonProcess
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def stored_key(daemon):
    command = ["ssh-keygen", "-y", "-f", daemon.folder / "state/tunnel_key"]
    return read_public_key(subprocess.check_output(command, text=True))


def warnings_of(daemon):
    return " ".join(daemon.get("/v1/status")["warnings"])


class Agent:
    """Boots the cloud's one instance at 127.0.0.1, and reports for it through the latest tunnel."""

    def __init__(self, cloud, sshd):
        (machine,) = wait_for(cloud.running, "an instance")
        self._sshd = sshd
        self.token = variables_in(machine.user_data)["NODEMANAGER_REPORT_TOKEN"]
        self._report = {
            "instance_id": machine.instance_id,
            "ok": True,
            "scratch_bytes": scratch_bytes_of(machine),
            "host_keys": [sshd.host_key],
            "directories": [],
        }
        cloud.write_console(machine.instance_id, f"{CONSOLE_MARKER}{json.dumps(self._report)}\n")

    def serve(self, daemon, request_id):
        def is_ready():
            status, body = self._sshd.call("POST", "/v1/reports", self._report, self.token)
            assert status == 200, body
            self._report["directories"] += json.loads(body)["make"]
            self._report["directories"] = sorted(set(self._report["directories"]))
            request = daemon.get(f"/v1/requests/{request_id}")
            return request["state"] == "ready" and request["node"]

        return wait_for(is_ready, f"{request_id} to be ready")


@pytest.mark.skipif(ROOT is None, reason=MISSING)
def test_a_node_checks_in_through_its_tunnel_and_again_after_the_daemon_is_killed(tmp_path, cloud, monkeypatch):
    cloud._account.ec2._public_addresses = iter(["127.0.0.1"])
    config = {"node_url": "", "daemon": ""}
    with Sshd(tmp_path / "sshd") as sshd, DaemonProcess(tmp_path, cloud, **config) as daemon:
        monkeypatch.setenv(CONFIG_VARIABLE, str(sshd.client_config))
        daemon.start().submit("first", cores=1)
        sshd.authorize(stored_key(daemon))
        agent = Agent(cloud, sshd)
        wait_for(sshd.logins, "a tunnel", timeout=60)
        assert agent.serve(daemon, "first") == "node-1"
        for path in ("/v1/status", "/v1/requests", "/v1/nodes", "/metrics", "/"):
            assert sshd.call("GET", path, token=agent.token)[0] == 404

        children = descendants(daemon.process.pid)
        assert len(children) == 2  # ssh and the watchdog
        arguments = {word for pid in children for word in Path(f"/proc/{pid}/cmdline").read_text().split("\0")}
        files = [Path(word) for word in arguments if word.startswith("/tmp/nodemanager-")]
        assert len(files) == 2  # the folder with the key's copy, and the socket
        sshd.signal_sessions(signal.SIGSTOP)  # so that no help comes from the node
        daemon.kill()
        wait_for(lambda: not any(map(is_running, children)), "the daemon's children to end", timeout=8)
        wait_for(lambda: not any(file.exists() for file in files), "their files to be removed")

        daemon.start().submit("second", cores=1)
        wait_for(lambda: len(sshd.logins()) == 2, "another tunnel")
        assert agent.serve(daemon, "second") == "node-1"
        children = descendants(daemon.process.pid)
        daemon.process.terminate()
        assert daemon.process.wait(20) == 0
        assert not any(map(is_running, children))
        assert "Traceback" not in daemon.log


def test_a_made_up_address_is_not_dialled_and_the_node_goes_by_its_console(tmp_path, cloud):
    with DaemonInProcess(tmp_path, cloud, node_url="") as daemon:
        daemon.start().submit("job")
        Agent(cloud, SimpleNamespace(host_key=new_key(tmp_path / "host_key")))
        daemon.until_state("job", "ready")
        assert "address is made up" in warnings_of(daemon)


def test_the_key_comes_with_an_edit_and_outlasts_its_folder_and_a_restart(tmp_path, cloud):
    file = tmp_path / "state/tunnel_key"
    with DaemonInProcess(tmp_path, cloud) as daemon:
        daemon.start()
        assert not file.exists()
        daemon.config_path.write_text(daemon.config_text(node_url=""))
        key = wait_for(lambda: daemon.daemon.fleet.setup().tunnel_key, "a key")
        assert stored_key(daemon) == key
        file.parent.rename(tmp_path / "moved")
        wait_for(file.exists, "the key to be put back")
        assert (stored_key(daemon), file.stat().st_mode & 0o777) == (key, 0o600)
        daemon.stop()

        file.write_bytes(file.read_bytes().rstrip().replace(b"\n", b"\r\n"))
        file.chmod(0o644)
        assert daemon.start().daemon.fleet.setup().tunnel_key == key
        assert file.stat().st_mode & 0o777 == 0o600


def test_a_damaged_key_is_left_alone_and_status_says_so(tmp_path, cloud):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/tunnel_key").write_text("damaged")
    with DaemonInProcess(tmp_path, cloud, node_url="") as daemon:
        assert "tunnel_key is not an SSH private key" in warnings_of(daemon.start())
    assert (tmp_path / "state/tunnel_key").read_text() == "damaged"


def test_with_no_writable_tmp_the_daemon_runs_and_status_says_so(tmp_path, cloud, monkeypatch):
    monkeypatch.setattr("nodemanager.api.server._SOCKETS_UNDER", str(tmp_path / "missing"))
    with DaemonInProcess(tmp_path, cloud, node_url="") as daemon:
        assert "restart with a writable /tmp" in warnings_of(daemon.start())


@pytest.mark.parametrize(("present", "words"), [("ssh", "ssh-keygen can't be run"), ("ssh-keygen", "ssh is not on")])
def test_without_openssh_nodes_go_by_their_consoles(tmp_path, cloud, nodes, monkeypatch, present, words):
    (tmp_path / present).symlink_to(shutil.which(present))
    monkeypatch.setenv("PATH", str(tmp_path))
    with DaemonInProcess(tmp_path, cloud, node_url="") as daemon:
        daemon.start().submit("job")
        daemon.until_state("job", "ready")
        assert words in warnings_of(daemon)
