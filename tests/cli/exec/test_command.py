"""The command runner in its local form. tests/boot/test_exec.py runs it on a node."""

import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from nodemanager.cli.errors import InputError
from nodemanager.cli.exec.command import Command, Invocation
from nodemanager.cli.exec.local_workdir import RECORD_SUFFIX, LocalWorkdir
from tests.support.waiting import wait_for


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    workdir = LocalWorkdir({"id": "job", "node": "node", "created_at": 0})
    yield workdir
    Command(workdir).stop()


def run(workdir, *argv, **terms):
    stdout, stderr = io.BytesIO(), io.BytesIO()
    status = Command(workdir).follow(stdout, stderr, start=Invocation(argv, **terms))
    return status, stdout.getvalue(), stderr.getvalue()


def written_pids(workdir):
    path = Path(workdir.path, "pids")
    return [int(pid) for pid in wait_for(lambda: path.exists() and path.read_text().split(), "the command")]


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_arguments_and_variables_arrive_as_given_and_the_streams_stay_apart(workdir):
    words = ["", "a\nb", "$HOME", "%n", "'\"\\", "-x", os.fsdecode(b"\xff\xfe"), "é"]
    script = 'printf "%s\\0" "$@"; printf %s "$SECRET" >/dev/stderr; printf . >/dev/stderr; ls -A; exit 255'
    status, stdout, stderr = run(workdir, "sh", "-c", script, "-", *words, variables={"SECRET": "a\n$b"})
    assert stdout == b"".join(os.fsencode(word) + b"\0" for word in words)
    assert (stderr, status.state, status.outcome, status.exit_status) == (b"a\n$b.", "finished", "exited", 255)
    assert not [path for path in Path(f"{workdir.path}.command").iterdir() if b"SECRET" in path.read_bytes()]


def test_the_directory_is_the_commands_tmpdir_as_on_a_node(workdir):
    _, stdout, _ = run(workdir, "mktemp")
    assert Path(os.fsdecode(stdout)).parent == Path(workdir.path)


def test_it_runs_once_and_a_later_client_reads_on_from_any_offset(workdir):
    script = "echo ran >>runs; head -c 700000 /dev/urandom | tee data"
    invocation = Invocation(["sh", "-c", script], has_downloads=True, notes={"download": ["*"]})
    assert Command(workdir).poll().state == "pending"
    Command(workdir).start(invocation)
    stdout = io.BytesIO()
    status = Command(workdir, stdout_offset=1234).follow(stdout, io.BytesIO(), start=invocation)
    assert stdout.getvalue() == Path(workdir.path, "data").read_bytes()[1234:]
    assert Path(workdir.path, "runs").read_text() == "ran\n"
    assert (status.has_downloads, status.notes) == (True, {"download": ["*"]})
    assert status.scratch_peak_bytes >= 700_000


@pytest.mark.parametrize(
    ("argv", "exit_status", "said"),
    [
        (["no-such-program"], 127, b"can't run no-such-program: No such file"),
        (["/etc/passwd"], 126, b"Permission denied"),
        (["./no-shebang", "it"], 0, b"it ran"),
        (["sh", "-c", "kill 0"], 143, b""),
        (["bash", "-c", "yes | true; exit $PIPESTATUS"], 141, b""),
    ],
)
def test_it_ends_as_it_would_in_a_shell(workdir, argv, exit_status, said):
    Path(workdir.path, "no-shebang").write_text("echo $1 ran >&2")
    Path(workdir.path, "no-shebang").chmod(0o755)
    status, _, stderr = run(workdir, *argv)
    assert (status.outcome, status.exit_status) == ("exited", exit_status)
    assert said in stderr


def test_a_brief_peak_of_memory_is_seen(workdir):
    status, *_ = run(workdir, sys.executable, "-IS", "-c", "b'x' * (80 << 20)")
    assert 80 << 20 < status.ram_peak_bytes < 120 << 20


def test_stopping_ends_every_process_and_lets_them_tidy_up(workdir):
    script = "trap 'echo tidied; exit 3' TERM; set -m; sleep 99 & echo $! $$ >pids; wait"
    command = Command(workdir)
    command.start(Invocation(["bash", "-c", script]))
    pids = written_pids(workdir)
    assert command.follow(io.BytesIO(), io.BytesIO(), wait=False).state == "running"
    assert command.stop().outcome == "stopped"
    assert not any(map(is_alive, pids))
    assert run(workdir, "unused")[1] == b"tidied\n"


def test_a_command_that_was_stopped_before_it_began_never_runs(workdir):
    assert Command(workdir).stop().state == "pending"
    status, stdout, _ = run(workdir, "echo", "ran")
    assert (status.outcome, stdout) == ("stopped", b"")


@pytest.mark.slow
def test_a_child_that_holds_the_pipes_is_heard_for_a_moment_and_then_ended(workdir):
    status, stdout, _ = run(workdir, "sh", "-c", "(sleep 0.1; echo late; exec sleep 999) & echo $! >pids")
    assert (status.outcome, status.exit_status, stdout) == ("exited", 0, b"late\n")
    assert not is_alive(*written_pids(workdir))


def test_a_command_whose_supervisor_has_died_is_interrupted(workdir):
    Command(workdir).start(Invocation(["sh", "-c", "echo begun; echo $PPID $$ >pids; exec sleep 99"]))
    for pid in written_pids(workdir):
        os.kill(pid, signal.SIGKILL)
    status, *_ = run(workdir, "unused")
    assert (status.state, status.outcome, status.exit_status) == ("finished", "interrupted", None)


def test_discarding_the_directory_ends_its_command(workdir):
    Command(workdir).start(Invocation(["sh", "-c", "echo $PPID $$ >pids; exec sleep 99"]))
    pids = written_pids(workdir)
    workdir.discard()
    wait_for(lambda: not any(map(is_alive, pids)), "the command to end")
    Path(workdir.path).mkdir()


def test_discarding_leaves_no_record_though_the_supervisor_writes_its_state_meanwhile(workdir, monkeypatch):
    def remove_after_a_write(path, **options):
        with suppress(FileNotFoundError):
            (record / "state").touch()
        remove(path, **options)

    record, remove = Path(workdir.path + RECORD_SUFFIX), os.rmdir
    record.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(os, "rmdir", remove_after_a_write)
        workdir.discard()
    assert list(record.parent.iterdir()) == []
    Path(workdir.path).mkdir()


@pytest.mark.parametrize("terms", [{"argv": []}, {"argv": ["a\0"]}, {"argv": ["a"], "variables": {"A=B": ""}}])
def test_what_no_process_could_be_given_is_refused(terms):
    with pytest.raises(InputError):
        Invocation(**terms)
