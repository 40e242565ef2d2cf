"""What the commands make of answers that the embedded cloud never gives: a real node, a silent one, another clock."""

import json
import shlex
import subprocess
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

from nodemanager.embedded.loopback import LoopbackServer
from nodemanager.model.quantities import format_time
from tests.cli.running import invoke
from tests.support.ssh_keygen import make_key

DOCUMENT = {
    **dict.fromkeys(("public_address", "expires_at", "scratch_path", "disk_paths", "ready_at", "end_cause")),
    **dict.fromkeys(("user", "ssh_key", "throughput", "max_scratch_bytes")),
    **{"address_is_made_up": False, "releasing": False},
    **{"id": "a", "state": "ready", "reason": "It fits.", "node": "node-1", "price": 0.1, "time_limit": 60},
    **{"address": "127.0.0.1", "cores": 1, "scratch_bytes": 2**40, "size": "small", "held": True},
}
USE = {"scratch_used_bytes": 2**30, "scratch_peak_bytes": 3 * 2**30, "ram_peak_bytes": 2**29}


@pytest.fixture
def daemon(monkeypatch):
    """Answers every call with `status` and `document`. `sent` is the latest call's body."""

    def app(environ, start_response):
        daemon.sent = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        start_response(f"{daemon.status} -", [("Content-Type", "application/json")])
        return [json.dumps(daemon.document).encode()]

    daemon = SimpleNamespace(status=200, document=dict(DOCUMENT))
    server = LoopbackServer(app)
    monkeypatch.setenv("NODEMANAGER_URL", server.url)
    yield daemon
    server.close()


def login_line(result):
    assert result.exit_code == 0, result.output
    return next(line.removeprefix("Log in").strip() for line in result.stdout.splitlines() if line.startswith("Log in"))


def as_ssh_reads(line):
    """`ssh -G` prints its settings, and connects to nothing."""
    command = ["ssh", "-G", "-F", "/dev/null", *shlex.split(line)[1:]]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return dict(each.partition(" ")[::2] for each in printed.splitlines())


@pytest.mark.parametrize(("name", "cache"), [("plain", ""), ('Zoë\'s "100%" home', ""), ("plain", "/dev/null")])
def test_the_login_line_names_the_user_and_key_and_trusts_only_the_nodes_keys(daemon, tmp_path, name, cache):
    home = tmp_path / name
    key, host_key = make_key(home / ".ssh/id_ed25519"), make_key(tmp_path / "host")
    daemon.document |= {
        "user": "job7",
        "ssh_key": key,
        "host_keys": [host_key, "bad\n* x"],
        "address_is_made_up": False,
    }
    read = as_ssh_reads(login_line(invoke("request", HOME=str(home), XDG_CACHE_HOME=cache)))
    assert (read["user"], read["hostname"]) == ("job7", "127.0.0.1")
    assert read["identityfile"].replace("%%", "%") == str(home / ".ssh/id_ed25519")
    assert (read["stricthostkeychecking"], read["globalknownhostsfile"]) == ("true", "/dev/null")
    known_hosts = Path(read["userknownhostsfile"])
    assert known_hosts.read_text() == f"{read['hostkeyalias']} {host_key}\n"
    known_hosts.unlink()


def test_a_request_made_with_another_key_says_so_and_names_no_identity(daemon, tmp_path):
    daemon.document |= {"user": "job7", "ssh_key": make_key(tmp_path / "elsewhere"), "host_keys": []}
    result = invoke("request")
    assert (login_line(result), "not found here" in result.stderr) == (
        "ssh -o StrictHostKeyChecking=ask job7@127.0.0.1",
        True,
    )


def test_a_request_with_no_user_logs_in_plainly_and_never_to_a_made_up_address(daemon):
    assert login_line(invoke("request")) == "ssh 127.0.0.1"
    daemon.document["address_is_made_up"] = True
    assert "127.0.0.1" not in login_line(invoke("request"))


@pytest.mark.parametrize("lead", [-3600, 3600])
def test_extend_for_counts_by_the_daemons_clock(daemon, monkeypatch, lead):
    monkeypatch.setattr(
        BaseHTTPRequestHandler, "date_time_string", lambda _: formatdate(time.time() + lead, usegmt=True)
    )
    daemon.document["ready_at"] = format_time(time.time() + lead - 1800)
    assert invoke("extend", "a", "--for", "2h").exit_code == 0
    assert json.loads(daemon.sent)["time_limit"] == pytest.approx(1800 + 7200, abs=120)


def test_use_is_shown_where_it_is_known(daemon):
    assert "peak" not in invoke("request").stdout + invoke("release", "a").stdout
    daemon.document |= USE
    assert "1 GiB of scratch now; at its peak, 3 GiB of scratch and 512 MiB of memory" in invoke("request").stdout
    assert "At its peak it used 3 GiB of scratch and 512 MiB of memory." in invoke("release", "a").stdout


@pytest.mark.parametrize("command", [("extend", "a", "--by", "1h"), ("hold", "node-1")])
def test_a_change_that_the_node_has_not_confirmed_warns(daemon, command):
    assert invoke(*command).stderr == ""
    daemon.status = 202
    result = invoke(*command, "--json")
    assert (result.exit_code, "has not confirmed it" in result.stderr) == (0, True)
    assert json.loads(result.stdout)
