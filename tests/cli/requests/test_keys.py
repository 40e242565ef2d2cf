"""Which key `request` sends, against the real daemon on the embedded cloud."""

import pytest

from tests.cli.running import invoke, invoke_for_json
from tests.support.ssh_keygen import make_key


@pytest.fixture
def ask(url, tmp_path):
    """Sends the test's one request, with `tmp_path` as the home, and gives the result and the key that is stored."""

    def run(*options, **environment):
        environment = {"HOME": str(tmp_path), "NODEMANAGER_URL": url} | environment
        result = invoke("request", "--id", tmp_path.name, "--wait", *options, **environment)
        stored = invoke_for_json("status", "--url", url)["requests"]
        return result, next((each["ssh_key"] for each in stored if each["id"] == tmp_path.name), "no request")

    yield run
    invoke("release", tmp_path.name, "--url", url)


def test_the_usual_key_is_sent_and_the_ssh_folder_is_left_as_it_is(ask, tmp_path):
    key = make_key(tmp_path / ".ssh/id_ecdsa", "-t", "ecdsa", "-N", "a passphrase")
    (tmp_path / ".ssh/id_ed25519.pub").write_text(make_key(tmp_path / "whose-private-half-is-elsewhere"))
    before = {path: path.read_bytes() for path in (tmp_path / ".ssh").iterdir()}
    assert ask()[1] == key
    assert {path: path.read_bytes() for path in (tmp_path / ".ssh").iterdir()} == before


def test_a_user_with_no_key_gets_one_that_is_private_and_kept(ask, tmp_path):
    _, key = ask(XDG_DATA_HOME=str(tmp_path / "data"))
    private = tmp_path / "data/nodemanager/ssh/id_ed25519"
    assert ask(XDG_DATA_HOME=str(tmp_path / "data"))[0].exit_code == 0
    assert private.with_suffix(".pub").read_text().startswith(key)
    assert (private.stat().st_mode & 0o077, (tmp_path / ".ssh").exists()) == (0, False)


@pytest.mark.parametrize(("named", "removed"), [("k.pub", None), ("k", None), ("k", "k.pub"), ("k.pub", "k")])
def test_either_half_of_a_pair_names_it(ask, tmp_path, named, removed):
    key = make_key(tmp_path / "k")
    if removed:
        (tmp_path / removed).unlink()
    assert ask("--ssh-key", tmp_path / named)[1] == key


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["absent"], "does not exist"),
        (["junk"], "its type"),
        (["locked"], "locked.pub"),
        (["junk", "--no-ssh-key"], "either"),
    ],
)
def test_a_bad_choice_of_key_makes_no_request(ask, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk").write_text("hello")
    make_key(tmp_path / "locked", "-t", "ed25519", "-a", "1", "-N", "a passphrase")
    (tmp_path / "locked.pub").unlink()
    result, key = ask("--ssh-key", *options)
    assert (result.exit_code, words in result.stderr, key) == (2, True, "no request")


@pytest.mark.parametrize("lacking", ["PATH", "HOME"])
def test_a_missing_ssh_keygen_or_an_unwritable_home_does_not_stop_a_request(ask, lacking):
    result, key = ask(**{lacking: "/dev/null"})
    assert (result.exit_code, key) == (0, None)
    assert "no user of its own" in result.stderr


@pytest.mark.parametrize("first", [[], ["--no-ssh-key"]])
def test_the_same_command_changes_nothing_whatever_key_the_request_was_made_with(ask, tmp_path, first):
    _, key = ask(*first, HOME=str(tmp_path / "another-machine"))
    assert (key is None) == bool(first)
    again, kept = ask()
    assert (again.exit_code, kept) == (0, key)
    assert ask("--cores", 2)[0].exit_code == 1
    make_key(tmp_path / "chosen")
    assert ask("--ssh-key", tmp_path / "chosen")[0].exit_code == 1
