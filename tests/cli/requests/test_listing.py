"""`requests`, `logs` of a request, and `request` with an id that has been used, against the real daemon."""

from functools import partial

import pytest

from nodemanager.cli.client.http import Client
from nodemanager.embedded.agent import made_up_host_key
from tests.cli.running import invoke, invoke_for_json
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_finished_job_is_listed_and_its_output_is_shown_as_plain_text(url):
    run, client, path = partial(invoke, NODEMANAGER_URL=url), Client(url), "/v1/requests/job"
    client.call("PUT", path, {"cores": 1, "ssh_key": made_up_host_key("user"), "client_timeout": 600})
    node = wait_for(lambda: (shown := client.get(path))["state"] == "ready" and shown["node"], "the request")
    output = "\x1b[31mred\x1b[0m\n\x1b]0;title\x07\x9b2J\n"
    client.call("PUT", f"{path}/command", {"state": "finished", "exit_status": 3, "output": output})

    assert run("requests").stdout.splitlines()[1].split()[:3] == ["job", "finished", "3"]
    assert "`nodemanager attach job` fetches them" in run("status").stdout
    assert run("logs", "job").stdout == "red\n\\x1b]0;title\\x07\\x9b2J\n"
    assert "No console is saved" in run("logs", node).stdout
    assert "there is no node nobody, and there is no request nobody" in run("logs", "nobody").stderr
    assert run("logs", "--request", node).exit_code == 1

    run("release", "job", "--no-wait")
    assert "job" not in run("requests").stdout
    assert "job" in [each["id"] for each in invoke_for_json("requests", "--all", "--url", url)["requests"]]


def test_a_released_id_starts_afresh_unless_the_script_forbids_it(url):
    ask = partial(invoke, "request", "--id", "used", "--url", url)
    serial = lambda: Client(url).get("/v1/requests/used")["serial"]  # noqa: E731
    ask()
    first = serial()
    assert (ask("--again").exit_code, ask("--cores", 2).exit_code, serial()) == (0, 1, first)
    invoke("release", "used", "--no-wait", "--url", url)
    assert (ask("--no-again").exit_code, serial()) == (1, first)
    assert "is a new request" in ask().stderr
    assert serial() > first
    invoke("release", "used", "--no-wait", "--url", url)


def test_a_repeat_does_not_undo_a_time_limit(url):
    ask = partial(invoke, "request", "--id", "timed", "--url", url, "--for")
    for repeat in (("1s", "--again"), ("2s",)):
        ask("1s")
        wait_for(lambda: Client(url).get("/v1/requests/timed")["end_cause"] == "time_limit", "the time limit")
        refused = ask("1s")
        assert (refused.exit_code, "add --again" in refused.stderr) == (1, True)
        assert ask(*repeat).exit_code == 0
