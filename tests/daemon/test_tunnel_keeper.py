"""How tunnels to a real sshd open, fail and come back."""

import os
import signal
import subprocess
import sys

import pytest

from nodemanager.actors.tunnels import keeper, openssh
from nodemanager.ssh import CONFIG_VARIABLE
from tests.daemon.sshd import MISSING, ROOT, Sshd, descendants, new_key
from tests.daemon.tunnel_rig import Rig
from tests.support.daemon_process import free_port

pytestmark = [pytest.mark.slow, pytest.mark.skipif(ROOT is None, reason=MISSING)]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with Sshd(tmp_path / "sshd") as sshd, Rig(sshd) as rig:
        monkeypatch.setenv(CONFIG_VARIABLE, str(sshd.client_config))
        yield rig


def configure(rig, lines):
    rig.sshd.client_config.write_text(f"{lines}\nMatch all\nPort {rig.sshd.port}\n")


@pytest.mark.parametrize("key_type", ["ed25519", "ecdsa"])
def test_a_wrong_host_key_is_refused_whatever_the_users_config_trusts(rig, tmp_path, key_type):
    (tmp_path / "trusted").write_text(f"* {rig.sshd.host_key}\n")
    configure(rig, f"StrictHostKeyChecking no\nKnownHostsCommand /bin/cat {tmp_path}/trusted")
    rig.put(host_keys=(new_key(tmp_path / "other", key_type),))
    assert rig.until_failure() == "127.0.0.1 has a host key other than the node's"
    assert rig.sshd.logins() == []


def test_the_users_own_key_is_not_offered(rig, tmp_path):
    rig.sshd.authorize(new_key(tmp_path / "users"))
    configure(rig, f"IdentityFile {tmp_path}/users")
    rig.put()
    assert rig.until_failure() == "127.0.0.1 refused the daemon's key"


def test_the_users_forwardings_and_shared_connections_are_left_out(rig, tmp_path):
    configure(
        rig,
        f"ControlMaster auto\nControlPath {tmp_path}/master\nLocalForward {tmp_path}/forward /run/none\n"
        "User other\nRemoteCommand tmux\nRequestTTY force\nForwardAgent yes",
    )
    rig.put()
    rig.until_open()
    assert [path.name for path in tmp_path.iterdir()] == ["sshd"]
    assert rig.sshd.logins()[0][-1] == "agent="


def test_a_jump_host_is_used_with_the_users_own_key_even_from_an_account_with_no_shell(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("SHELL", "/usr/sbin/nologin")  # as `sudo -u` sets it for the service's account
    with Sshd(tmp_path / "jump") as jump:
        jump.authorize(new_key(tmp_path / "users"))
        (tmp_path / "trusted").write_text(f"* {jump.host_key}\n")
        configure(
            rig,
            f"Host 127.0.0.2\nPort {jump.port}\nUser nodemanager\nIdentityFile {tmp_path}/users\n"
            f"UserKnownHostsFile {tmp_path}/trusted\nHost 127.0.0.1\nProxyJump 127.0.0.2",
        )
        rig.put()
        rig.until_open()
        assert "Accepted publickey" in (jump.folder / "log").read_text()


def test_a_refusal_and_a_bad_config_are_named_and_tried_again(rig):
    configure(rig, f"Port {free_port()}")
    rig.put()
    assert rig.until_failure() == "127.0.0.1 refused the connection (is sshd running?)"
    configure(rig, "NoSuchOption yes")
    rig.until(lambda: "can't read its config" in rig.events[-1].failure, "the config to be blamed")
    configure(rig, "")
    rig.until_open()
    assert not any(event.final for event in rig.events)


def test_a_server_that_never_answers_gets_the_hint_about_the_security_group(rig, monkeypatch):
    monkeypatch.setattr(openssh, "_OPTIONS", ("ConnectTimeout=1", *openssh._OPTIONS))
    configure(rig, "ProxyCommand sleep 60")
    rig.put()
    assert f"a security group must let this machine in on port {rig.sshd.port}" in rig.until_failure()


def test_the_private_address_stands_in_and_a_change_of_address_is_followed(rig):
    rig.put(public_address="127.0.0.3", address="127.0.0.1")
    rig.until_open()
    rig.put(public_address="127.0.0.2")
    rig.until_open(logins=2)
    assert [login[3] for login in rig.sshd.logins()] == ["127.0.0.1", "127.0.0.2"]


@pytest.mark.parametrize(("number", "words"), [(signal.SIGKILL, "closed"), (signal.SIGSTOP, "stopped answering")])
def test_a_cut_link_is_noticed_and_opened_again(rig, monkeypatch, number, words):
    monkeypatch.setattr(openssh, "_OPTIONS", ("ServerAliveInterval=1", *openssh._OPTIONS))
    rig.put()
    rig.until_open()
    rig.sshd.signal_sessions(number)
    assert words in rig.until_failure()
    rig.until_open(logins=2)


def test_after_a_sleep_a_tunnel_is_opened_again_without_waiting_for_it_to_fail(rig):
    rig.put()
    rig.until_open()
    rig.slept = 3600
    rig.until_open(logins=2)
    assert [event.failure for event in rig.events] == [None]


def test_past_the_limit_a_node_is_told_why_and_those_that_serve_go_first(rig, monkeypatch):
    monkeypatch.setattr(keeper, "MOST_TUNNELS", 1)
    rig.put("new")
    rig.put("serving", awaits_first_report=False)
    rig.until_open()
    assert [(event.node, event.final) for event in rig.events] == [("new", True), ("serving", False)]
    assert "the most that it can keep" in rig.events[0].failure

    before = set(descendants(os.getpid()))
    rig.nodes.clear()
    rig.until(lambda: len(before - set(descendants(os.getpid()))) >= 3, "ssh and its session to end")


@pytest.mark.parametrize(("hard", "limit"), [(256, 64), (1024, 256)])
def test_the_limit_follows_the_hard_limit_on_files(hard, limit):
    program = (
        f"import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (128, {hard}))\n"
        f"from {keeper.__name__} import tunnel_limit; print(tunnel_limit(), r.getrlimit(r.RLIMIT_NOFILE)[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{limit} {hard}\n"
