import json
import os
import pty
import signal
import socket
import threading
from collections import Counter
from contextlib import suppress

import pytest

from nodemanager.cli.client.http import Client
from nodemanager.cli.exec import job, runner, steps
from nodemanager.cli.exec.command import Status
from nodemanager.cli.exec.stand_in import StandIn
from tests.cli.exec.local_jobs import AT_GATE
from tests.cli.exec.logins import contents, write
from tests.cli.running import invoke
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def results(user):
    return {name: data for name, data in contents(user.folder).items() if not name.startswith("nodemanager-logs")}


def test_a_second_run_does_only_what_has_failed_or_changed(user):
    sheet, ran = user.root / "samples.csv", user.root / "ran"
    script = f"echo {{sample}} | tee -a {ran} >{{sample}}.txt; echo log of {{sample}} >&2; exit {{status}}"

    def run(rows, *options, script=script):
        sheet.write_text(f"Sample;status;scratch\n{rows}")
        ran.write_text("")
        done = user.invoke("exec", "--each", sheet, "--download", "{sample}.txt", *options, "--", "sh", "-c", script)
        return done, sorted(ran.read_text().splitlines())

    done, names = run("a;0;1,5\nb *;0;\n$(c);4;\n", "--scratch", "7", "--json")
    assert (done.exit_code, names) == (1, ["$(c)", "a", "b *"])
    assert results(user) == {"a.txt": b"a\n", "b *.txt": b"b *\n", "$(c).txt": b"$(c)\n"}
    assert [each["request"]["scratch_bytes"] / 2**30 for each in json.loads(done.stdout)["jobs"]] == [1.5, 7, 7]
    log = done.stderr.partition("Failed:\n  c exited with 4; see ")[2].splitlines()[0]
    assert (user.folder / log).read_text() == "log of $(c)\n"
    assert run("new;0;\na;0;9\nb *;0;\n$(c);4;\n")[1] == ["$(c)", "new"]
    done, names = run("a;0;\n$(c);0;\n")
    assert (done.exit_code, names, "Jobs: 2 succeeded." in done.stderr) == (0, ["$(c)"], True)
    assert run("a;0;\n", script=script.replace("| tee", "v2 | tee"))[1] == ["a v2"]
    assert run("a;0;\n")[1] == ["a"], "its result has been replaced since it succeeded"
    assert (user.open_requests(), user.leftovers()) == ([], [])


def test_rows_may_upload_the_folder_that_their_logs_and_results_go_to_and_say_if_it_has_changed(user, monkeypatch):
    ran = user.root / "ran"
    script = f"echo $1 | tee -a {ran} >$1.txt; echo log; [ $1 = a ]".encode()
    write(user.folder, {"rows.csv": b"id\na\nb\n", "run.sh": script})

    def run(*options):
        ran.write_text("")
        done = user.invoke(
            "exec", "--each", "rows.csv", "--upload", ".", "--download", "*", *options, "sh", "run.sh", "{id}"
        )
        assert sorted(results(user)) == ["a.txt", "b.txt", "rows.csv", "run.sh"]
        return done.exit_code, sorted(ran.read_text().split()), "before run.sh or another" in done.stderr

    assert run() == (1, ["a", "b"], False)
    monkeypatch.setattr(socket, "gethostname", lambda: "on-another-network")
    assert run("--redo-changed") == (1, ["b"], False)
    write(user.folder, {"run.sh": script + b"; true"})
    assert run() == (0, ["b"], True)
    assert run("--redo-changed") == (0, ["a"], False)


def test_rows_whose_pattern_matches_nothing_are_fetched_by_a_corrected_run_and_not_run_again(user):
    write(user.root, {"rows.csv": b"id\na\nb\n"})
    arguments = "--each", user.root / "rows.csv", "sh", "-c", f"echo {{id}} | tee -a {user.root}/ran >{{id}}.fa"
    done = user.invoke("exec", "--download", "*.fasta", *arguments)
    given_up = done.stderr.partition("give them all up: nodemanager release ")[2].partition("\n")[0].split()
    assert (done.exit_code, sorted(given_up)) == (125, sorted(request["id"] for request in user.open_requests()))
    assert user.invoke("exec", "--download", "*.fa", *arguments).exit_code == 0
    assert (results(user), len((user.root / "ran").read_text().split())) == ({"a.fa": b"a\n", "b.fa": b"b\n"}, 2)


def test_more_rows_than_threads_run_at_once_and_a_second_run_picks_them_up(user):
    count, ran = runner.TRANSFER_THREADS + 4, user.root / "ran"
    write(user.root, {"rows.csv": "\n".join(["n", *map(str, range(count))]).encode(), "ran": b""})
    script = f"echo $ROW_N | tee -a {ran} same; {AT_GATE}; echo end"
    arguments = "exec", "--each", user.root / "rows.csv", "--download", "same", "--env", "GATE", "sh", "-c", script
    client = user.start(*arguments)
    wait_for(lambda: len(ran.read_text().split()) == count, "every row to begin", timeout=90)
    assert "another `exec --each`" in user.run(*arguments).stderr
    client.kill()
    client.wait()
    user.gate.touch()
    done = user.run(*arguments)
    assert (done.returncode, len(ran.read_text().split())) == (0, count)
    assert results(user) == {f"{n}/same": b"%d\n" % n for n in range(count)}
    logs = sorted(path.read_text() for path in user.folder.glob("nodemanager-logs/rows/*.out"))
    assert logs == sorted(f"{n}\nend\n" for n in range(count))


def test_a_terminal_gets_a_table_and_ctrl_c_releases_every_row(user):
    write(user.folder, {"rows.csv": b"id\nfirst\nsecond\n"})
    ours, theirs = pty.openpty()
    user.environment |= {"TERM": "xterm", "COLUMNS": "100", "LINES": "20"}
    client = user.start("exec", "--each", "rows.csv", "--env", "GATE", "sh", "-c", AT_GATE, stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"Jobs: 2 running" not in shown:
        shown += os.read(ours, 4096)
    client.send_signal(signal.SIGINT)
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(4096):
            shown += data
    assert (client.wait(60), user.open_requests(), user.leftovers()) == (130, [], [])
    assert all(words in shown for words in (b"STATE", b"second  running", b"Jobs: 2 stopped."))


def test_detached_rows_are_fetched_by_attach_or_by_the_next_run(user):
    write(user.root, {"rows.csv": b"id\na\nb\n", "ran": b""})
    script = f"echo {{id}} | tee -a {user.root}/ran >{{id}}.txt; {AT_GATE}"
    arguments = "--each", user.root / "rows.csv", "--download", "*.txt", "--env", "GATE", "sh", "-c", script
    first, _ = json.loads(user.run("exec", "--detach", "--json", *arguments).stdout)["jobs"]
    user.gate.touch()
    assert user.run("attach", first["id"], cwd=user.root).returncode == 0
    assert "1 succeeded before" in user.run("exec", *arguments).stderr
    assert (results(user), len((user.root / "ran").read_text().split())) == ({"a.txt": b"a\n", "b.txt": b"b\n"}, 2)


def test_500_rows_run_at_once_on_a_bounded_number_of_connections_threads_and_polls(user, monkeypatch):
    """The daemon is real. The nodes' ends are not, as 500 real commands would need gigabytes."""
    begun, connected, most, calls, lock = set(), set(), Counter(), Counter(), threading.Lock()
    threads_before = set(threading.enumerate())

    class Workdir:
        is_local, path = True, "nowhere"

        def __init__(self, *_):
            self.discard = self.close

        def command(self, _):
            with lock:
                connected.add(self)
                ours = [t for t in set(threading.enumerate()) - threads_before if t.name.endswith(("_work)", "_poll)"))]
                most.update(Counter(connections=len(connected), threads=len(ours)) - most)

        def close(self):
            connected.discard(self)

    class Command:
        def __init__(self, workdir, *_):
            self.workdir = workdir

        def follow(self, *_, wait, start, on_begun):
            assert not wait
            self.workdir.command([])
            begun.add(self.workdir)
            on_begun()
            ending = ("finished", "exited", 0) if len(begun) == 500 else ("running", None, None)
            return Status(*ending, False, None, None, 1.0, {})

    def counted_send(client, method, path, *rest, send=Client._send):
        calls[method, path.split("/")[2]] += 1
        return send(client, method, path, *rest)

    monkeypatch.setattr(job, "open_workdir", Workdir)
    monkeypatch.setattr(steps, "Command", Command)
    monkeypatch.setattr(StandIn, "watch", lambda *_: None)
    monkeypatch.setattr(Client, "_send", counted_send)
    monkeypatch.setattr(runner.Runner, "_visit_pause", lambda *_: 1.0)
    monkeypatch.chdir(user.folder)
    result = invoke("exec", "--url", user.url, "--each", "-", "true", stdin="\n".join(["n", *map(str, range(500))]))
    assert (result.exit_code, "Jobs: 500 succeeded." in result.stderr) == (0, True)
    assert 1 <= most["connections"] <= runner.TRANSFER_THREADS
    assert 2 <= most["threads"] <= runner.TRANSFER_THREADS + runner.CONTROL_THREADS + 1
    assert calls.pop(("POST", "keepalives")) < 250
    assert calls == {("POST", "requests"): 1, ("PUT", "requests"): 1000, ("DELETE", "requests"): 500}
