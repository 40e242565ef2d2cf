import os
import random
import signal
import subprocess
import sys
import tarfile
from glob import escape
from pathlib import Path

import pytest

from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.exec import downloads, uploads
from nodemanager.cli.exec.downloads import Download
from nodemanager.cli.exec.uploads import Upload
from nodemanager.cli.exec.workdir import ConnectionLostError
from tests.cli.exec.logins import contents, local_workdir, serving, write
from tests.daemon.sshd import is_running

ODD_NAMES = [
    *("a b", "it's", '"q"', "new\nline", "-rf", "--checkpoint=1", "host:file", "$(touch x)", "`x`", "back\\nslash"),
    *("*", "a[1]?", "{a,b}", "~", "%s", " edge ", "ünï", os.fsdecode(b"\xff\xfe"), "long/" * 40 + "n" * 255),
]
MIB = 1 << 20


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


@pytest.fixture
def local(tmp_path, monkeypatch):
    return local_workdir(tmp_path, monkeypatch)


@pytest.fixture
def login(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as login:
        yield login


@pytest.fixture(params=["local", pytest.param("ssh", marks=pytest.mark.slow)])
def workdir(request):
    if request.param == "local":
        yield request.getfixturevalue("local")
    else:
        with request.getfixturevalue("login").open() as workdir:
            yield workdir


def test_odd_names_bytes_and_modes_go_there_and_back(workdir, here, tmp_path):
    files = {name: os.fsencode(name) + bytes(range(256)) for name in ODD_NAMES} | {"run.sh": b"", "in/.dot": b"."}
    write(here, files)
    Path("run.sh").chmod(0o750)
    Path("in/empty").mkdir()
    upload = Upload([*ODD_NAMES, "run.sh", "in/"])
    assert (upload.file_count, upload.size_bytes) == (len(files), sum(map(len, files.values())))
    upload.send(workdir)
    assert contents(workdir.path) == files
    assert Path(workdir.path, "run.sh").stat().st_mode & 0o777 == 0o750

    fetched = Download([*map(escape, ODD_NAMES), "run.sh", "in"], tmp_path / "back").fetch(workdir)
    assert contents(tmp_path / "back") == files
    assert (sorted(fetched.files), fetched.size_bytes, fetched.unmatched) == (sorted(files), upload.size_bytes, [])
    assert os.access(tmp_path / "back/run.sh", os.X_OK)
    assert (tmp_path / "back/in/empty").is_dir()


def test_a_relative_path_is_kept_and_any_other_keeps_its_last_name(local, here, tmp_path):
    write(tmp_path, {"here/data/a.fq": b"a", "here/data/b.fq": b"b", "up/c": b"c", "abs/d": b"d", "far/e": b"e"})
    Path("link").symlink_to(tmp_path / "far")
    Upload(["./data/a.fq", "data/a.fq", "../up/c", f"{tmp_path}/abs/", "link"]).send(local)
    assert contents(local.path) == {"data/a.fq": b"a", "c": b"c", "abs/d": b"d", "link/e": b"e"}
    assert not Path(local.path, "link").is_symlink()


def test_the_current_folder_is_uploaded_without_changing_the_directory_or_nodemanagers_own_files(local, here):
    write(here, {"a": b"a", ".nodemanager/state": b"ours"})
    os.mkfifo("pipe")
    here.chmod(0o777)
    before = Path(local.path).stat().st_mode
    Upload(["."]).send(local)
    assert [path.name for path in Path(local.path).iterdir()] == ["a"]
    assert Path(local.path).stat().st_mode == before


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["a", "absent"], "absent: No such file"),
        ([""], "not a path"),
        (["broken"], "broken/link: it is a link to nothing"),
        (["loop"], "loop/back: it is a link to a folder that holds it"),
        (["pipe"], "neither a file nor a folder"),
        (["a", "../other/a"], "both a and ../other/a"),
        (["b/c", "../other/b"], "both ../other/b and b/c"),
        ([".nodemanager"], "nodemanager's own"),
    ],
)
def test_an_upload_that_could_not_be_sent_is_refused_at_once(tmp_path, paths, message):
    write(tmp_path, dict.fromkeys(["here/a", "here/b/c", "here/broken/x", "here/loop/x", "other/a", "other/b"], b""))
    Path("broken/link").symlink_to("absent")
    Path("loop/back").symlink_to(".")
    os.mkfifo("pipe")
    with pytest.raises(InputError, match=message):
        Upload(paths)


@pytest.mark.slow
def test_an_unreadable_upload_is_refused_at_once(here):
    write(here, {"in/secret": b"x"})
    Path("in/secret").chmod(0)
    check = "from nodemanager.cli.exec.uploads import Upload; Upload(['in'])"
    without_privileges = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    result = subprocess.run([*without_privileges, sys.executable, "-c", check], capture_output=True, text=True)
    assert "InputError: can't upload in/secret: Permission denied" in result.stderr


def test_an_upload_that_fails_says_why(local, here):
    write(here, {"in/a": b"a" * MIB, "b": b"b"})
    write(local.path, {"in": b"a file in the way"})
    with pytest.raises(CommandError, match=r"the upload failed: tar: .*in/a"):
        Upload(["in/a"]).send(local)
    upload = Upload(["b"])
    Path("b").unlink()
    with pytest.raises(CommandError, match=r"the upload failed: .*No such file"):
        upload.send(local)
    with pytest.raises(CommandError, match="in/a shrank"):
        Upload(["in/a"], lambda _: ("a",)).send(local, lambda _: os.truncate("in/a", 0))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("out/*.fa", "out/a.fa"),
        ("./out//?.[ft]*", "out/a.fa out/b.txt"),
        ("out/.*", "out/.hidden.fa"),
        ("**/*.fa", "out/a.fa out/deep/er/c.fa top.fa"),
        ("o*/**/er", "out/deep/er/c.fa"),
        ("l*/**/c.fa", "linked/er/c.fa"),
        ("out/", "out/.hidden.fa out/a.fa out/b.txt out/deep/er/c.fa"),
        (".*", ".cache/d.fa"),
        ("*.bam", ""),
        ("absent/**", ""),
    ],
)
def test_patterns_match_as_in_a_shell(local, here, pattern, expected):
    names = "top.fa out/a.fa out/b.txt out/.hidden.fa out/deep/er/c.fa .cache/d.fa .nodemanager/e.fa"
    write(local.path, dict.fromkeys(names.split(), b"x"))
    Path(local.path, "linked").symlink_to("out/deep")
    fetched = Download([pattern], here).fetch(local)
    assert fetched.files == sorted(contents(here)) == expected.split()
    assert fetched.unmatched == ([] if expected else [pattern])


def test_links_on_the_node_arrive_as_their_data(workdir, here, tmp_path):
    write(workdir.path, {"work/result": b"data", "out/plain": b"plain"})
    out = Path(workdir.path, "out")
    for name, target in {"one": "../work/result", "two": "../work/result", "dir": "../work", "broken": "no"}.items():
        (out / name).symlink_to(target)
    (out / "hard").hardlink_to(out / "plain")
    os.mkfifo(out / "pipe")
    fetched = Download(["out", "out/one"], here).fetch(workdir)
    data = dict.fromkeys(["one", "two", "dir/result"], b"data")
    assert contents(here / "out") == data | {"plain": b"plain", "hard": b"plain"}
    assert fetched.skipped == ["out/broken", "out/pipe"]
    assert not any(path.is_symlink() for path in here.rglob("*"))


def test_circular_links_are_left_out_and_the_rest_arrives(workdir, here):
    write(workdir.path, {"out/a": b"a", "work/b": b"b", "unwanted": b""})
    links = {"out/self": "self", "out/here": ".", "out/up": "..", "out/work": "../work", "work/back": "../out"}
    for name, target in links.items():
        Path(workdir.path, name).symlink_to(target)
    fetched = Download(["out"], here).fetch(workdir)
    assert contents(here) == {"out/a": b"a", "out/work/b": b"b"}
    assert fetched.skipped == ["out/here", "out/self", "out/up", "out/work/back"]


@pytest.mark.parametrize(
    ("pattern", "folder", "message"),
    [("file/*.fa", ".", "is not a folder"), ("a", "file", "is not a folder"), ("broken/a", ".", "with --to")],
)
def test_a_download_whose_way_is_blocked_is_refused_before_the_job(here, tmp_path, pattern, folder, message):
    write(here, {"file": b""})
    Path("broken").symlink_to(tmp_path / "unmounted")
    Download(["file", "broken"], here)
    with pytest.raises(InputError, match=message):
        Download([pattern], here / folder)


@pytest.mark.parametrize("pattern", ["/etc/hostname", "../x", "out/../../x", ""])
def test_a_pattern_outside_the_directory_is_refused(here, pattern):
    with pytest.raises(InputError, match="can't download"):
        Download([pattern], here)


def test_nothing_is_written_through_a_link_that_leads_out_of_the_folder(local, here, tmp_path):
    write(tmp_path, {"outside/a": b"mine"})
    write(local.path, {"out/a": b"theirs", "b": b"theirs"})
    Path("out").symlink_to(tmp_path / "outside")
    Path("b").symlink_to(tmp_path / "outside/a")
    with pytest.raises(InputError, match="a link leads from"):
        Download(["out/*"], here)
    with pytest.raises(CommandError, match="a link leads from"):
        Download(["*"], here).fetch(local)
    assert contents(tmp_path / "outside") == {"a": b"mine"}


def test_two_files_that_would_be_one_here_are_refused_if_they_differ(local, here):
    write(local.path, {"a/same": b"=", "b/same": b"=", "a/x": b"1", "b/x": b"2"})
    Path("a").mkdir()
    Path("b").symlink_to("a")
    assert Download(["*/same"], here).fetch(local).files == ["a/same", "b/same"]
    with pytest.raises(CommandError, match="a/x and b/x differ"):
        Download(["*/x"], here).fetch(local)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("../up", tarfile.REGTYPE), ("/abs", tarfile.REGTYPE), (".bashrc", tarfile.REGTYPE), ("a", tarfile.SYMTYPE)],
)
def test_an_archive_that_holds_what_was_not_asked_for_is_refused(local, here, tmp_path, monkeypatch, name, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, str(tmp_path)
    write(local.path, {"a": b"a", "archive": member.tobuf() + bytes(1024)})
    monkeypatch.setattr(downloads, "_PACK", "cat archive")
    with pytest.raises(CommandError, match="the node sent"):
        Download(["a"], here).fetch(local)
    assert not list(here.iterdir())
    assert not (tmp_path / "up").exists()


def once_past(size, action):
    """A progress callback that acts once."""
    pending = [action]
    return lambda done: done > size and pending and pending.pop()()


@pytest.mark.slow
def test_a_cut_download_leaves_no_half_file_and_then_fetches_only_the_rest(login, here):
    files = {"a": b"first", "b": random.Random(1).randbytes(40 * MIB)}
    write(here, {"b": b"older"})
    with login.open() as workdir:
        write(workdir.path, files)
        download = Download(["*"], here)
        with pytest.raises(ConnectionLostError):
            download.fetch(workdir, once_past(MIB, login.cut))
        assert contents(here) == {"a": b"first", "b": b"older"}
        first = Path("a").stat().st_ino
        assert download.fetch(workdir).files == ["a", "b"]
    assert contents(here) == files
    assert Path("a").stat().st_ino == first


@pytest.mark.slow
@pytest.mark.parametrize("edited", [False, True])
def test_a_cut_upload_goes_on_within_a_file_unless_that_has_changed(login, here, edited):
    files = {"a": b"first", "b": random.Random(1).randbytes(40 * MIB), "c": b"last"}
    write(here, files)
    Path("b").chmod(0o444)
    upload, seen = Upload(["."]), []
    with login.open() as workdir:
        there = Path(workdir.path)

        def freeze_and_hang_up():
            """The node's tar outlives the connection, as it does when the node has not heard of the cut."""
            writer = int(next(there.glob(".nodemanager-upload-*")).suffix[1:])
            os.kill(writer, signal.SIGSTOP)
            frozen.append(writer)
            workdir.close()

        frozen = []
        with pytest.raises(ConnectionLostError):
            upload.send(workdir, once_past(24 * MIB, freeze_and_hang_up))
        first, kept = (there / "a").stat().st_ctime_ns, (there / "b").stat().st_size
        if edited:
            Path("b").unlink()
            write(here, {"b": b"edited" + files["b"][6:]})
        upload.send(workdir, seen.append)
    assert not is_running(frozen[0])
    assert contents(there) == contents(here)
    assert (there / "b").stat().st_mode == Path("b").stat().st_mode
    assert (there / "a").stat().st_ctime_ns == first
    assert (max(seen[:2]) >= kept >= uploads.RESUME_BYTES) is not edited
    assert seen[-1] == upload.size_bytes
