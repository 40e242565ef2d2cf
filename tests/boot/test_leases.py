"""What a request gets on its node, and what it can't do to its neighbours."""

import base64
import io
import subprocess
from dataclasses import replace

import pytest

from nodemanager.cli.exec.command import Command, Invocation
from nodemanager.model.quantities import GIB, MIB
from tests.boot.conftest import FORGET_NODE
from tests.boot.guest import PATIENCE_SECONDS, Guest, free_port
from tests.boot.launches import SECOND_WORKER, shape_with
from tests.boot.leased import REQUESTS, LeasedNode
from tests.support.waiting import wait_for

pytestmark = SECOND_WORKER

FILL = "i=0; while fallocate -l 64M $TMPDIR/fill$((i++)); do :; done 2>&1"
AS_JOB = "setpriv --reuid job --regid job --clear-groups"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}


@pytest.fixture(scope="module")
def own_guest(image, listener, tmp_path_factory):
    guest = Guest(image, tmp_path_factory.mktemp("leases"), listener.server_port, ssh_port=free_port())
    try:
        guest.start()
        yield guest
    finally:
        guest.stop()


@pytest.fixture
def node(own_guest, listener, tmp_path, request, monkeypatch):
    (tmp_path / "ssh_config").write_text(f"Port {own_guest.ssh_port}\n")
    monkeypatch.setenv("NODEMANAGER_SSH_CONFIG", str(tmp_path / "ssh_config"))
    listener.status = 200
    failures = request.session.testsfailed
    yield LeasedNode(own_guest, listener, tmp_path)
    if request.session.testsfailed > failures:
        print(own_guest.run("journalctl -n 40 -u 'nodemanager*' -u ssh; cat /var/lib/cloud/output", check=False))
    own_guest.run(f"systemctl stop 'user-7*.slice'\n{FORGET_NODE}")
    own_guest.unplug_all()


def test_two_users_are_kept_apart_from_their_first_login_to_their_end(node):
    guest = node.guest
    report = node.boot(shape_with(2, reserve_bytes=GIB // 2), "i-users", reserve_bytes=GIB // 2)
    assert {"leases", "users", "quotas"} <= set(report["capabilities"])
    assert not report.get("limitation")
    whole = node.size_of("/scratch")
    guest.run("systemctl start ssh")  # as on a real node, it has read its settings before the first lease

    # A lone job has all but the reserve, and with no memory of its own, all that nobody was promised.
    node.lease("hog", scratch_gib=0.5)
    assert 2 * GIB <= node.size_of(f"{REQUESTS}/hog") <= whole - GIB // 2
    assert node.ssh("hog", 'echo "$HOME $TMPDIR $PWD"; ls -A').split() == [f"{REQUESTS}/hog"] * 3
    node.lease("calm", scratch_gib=1, ram_bytes=600 * MIB, limit=7200)
    node.lease("plain", keyed=False)
    guest.run(f"{AS_JOB} sh -c 'echo secret >{REQUESTS}/plain/data'")
    holder = 'python3 -IS -c \'import time; held = b"x" * (100 << 20); open("held", "w"); time.sleep(999)\''
    node.ssh("calm", f"echo secret >data; chmod 775 .; setsid {holder} &>/dev/null &")
    guest.wait_until(f"[[ -e {REQUESTS}/calm/held && $(stat -c %a {REQUESTS}/calm) == 700 ]]")

    prying = node.ssh("hog", f"cat {REQUESTS}/{{calm,plain}}/data; ls /opt/nodemanager-node; touch /scratch/x", False)
    assert prying.count("Permission denied") == 4
    assert "Permission denied (publickey" in node.ssh("hog", "true", check=False, user="calm")

    overrun = node.ssh("hog", f"{FILL}; head -c 500M /dev/zero | tail -c 500M >/dev/null; echo status $?")
    assert "No space left" in overrun
    assert "status 137" in overrun
    assert sum(node.limits()) + GIB // 2 <= whole
    cpu = node.ssh(
        "calm", "rm data; fallocate -l 1G all; rm all; cat /sys/fs/cgroup/user.slice/user-$UID.slice/cpu.max"
    )
    assert cpu == "100000 100000"
    guest.run("pgrep -u job-calm python3")
    node.ssh("hog", "rm fill*")
    use = node.report(lambda report: report["leases"]["hog"]["scratch_used_bytes"] < MIB)["leases"]
    assert use["hog"]["scratch_peak_bytes"] > GIB // 2
    assert 100 * MIB < use["calm"]["ram_peak_bytes"] < 200 * MIB
    assert (use["calm"]["idle_seconds"], use["calm"]["time_limit"]) == (0, 7200)
    assert use["plain"]["ram_peak_bytes"] is None

    with subprocess.Popen([*node.ssh_command("calm", "-tt"), "echo in; sleep 99"], **PIPES) as login:
        assert login.stdout.readline().strip() == "in"
        node.offer("calm", scratch_gib=1, ram_bytes=600 * MIB, limit=7200, left=600, request="lab/run")
        warning = next(line for line in login.stdout if line.strip())
        assert "Request lab/run reaches its time limit in 10 minutes" in warning
        uid = guest.run("id -u job-calm")
        node.remove("calm")
    assert guest.run(f"pgrep -u {uid} || getent passwd job-calm || ls {REQUESTS}").split() == ["hog", "plain"]

    # Memory that a job holds is not taken from it for a newcomer, who waits.
    node.ssh("hog", f"setsid {holder} &>/dev/null &")
    guest.wait_until(f"[[ -e {REQUESTS}/hog/held ]]")
    node.offer("large", ram_bytes=700 * MIB, keyed=False)
    node.report()
    assert "large" not in node.report()["directories"]
    guest.run("pkill -u job-hog python3")
    node.report(lambda report: "large" in report["directories"])


def test_a_command_outlives_its_login_and_keeps_an_orphan_up_only_while_it_has_something_to_lose(node):
    guest = node.guest
    assert "commands" in node.boot(shape_with(1), "i-commands")["capabilities"]
    node.lease("run", scratch_gib=0.5, limit=3600, command="pending")
    assert node.command_report("run", "pending")
    uid = guest.run("id -u job-run")
    is_idle = "bash /opt/nodemanager-node/agent.sh is-idle"
    guest.run(is_idle)

    script = """
        setsid sleep 999 >/dev/null 2>&1 &
        mkfifo go; echo kept >/dev/shm/mine; echo $SECRET $HOME; cat /proc/self/cgroup go /dev/shm/mine
        fallocate -l $(($(stat -f -c '%a * %S' .) - 2000000)) most; cat /dev/zero >rest
        head -c 1M /dev/zero; rm -rf ./* .[!.]*; echo last words >&2; exit 3"""
    node.ssh("run", "true")  # on busy cores, sshd takes longer to start than the client waits
    invocation = Invocation(["sh", "-c", script], {"SECRET": "hunter2"}, has_downloads=True)
    with node.workdir("run") as workdir:
        assert Command(workdir).start(invocation).state == "running"
    guest.run("! grep -as 'hunter[2]' /proc/[0-9]*/cmdline -r /var/lib/nodemanager-commands /run/nodemanager-commands")
    guest.wait_until(f"[[ ! -e /run/systemd/users/{uid} ]]")  # logind has tidied up after the last login
    assert "output_base64" not in node.command_report("run", "running")
    assert node.report()["leases"]["run"]["idle_seconds"] == 0
    node.offer("run", scratch_gib=0.5, limit=3600, left=100, command="running")
    near_limit = node.report(lambda report: "output_base64" in report["leases"]["run"]["command"])["leases"]["run"]
    assert base64.b64decode(near_limit["command"]["output_base64"]).startswith(b"hunter2")
    node.offer("run", scratch_gib=0.5, limit=3600, command="running")

    # A wait for news that fails leaves a plain pause, which the command's end cuts short.
    listener = node.listener
    listener.news, listener.waits = (503, b""), []
    node.tell("pause", "interval 600\nnews_after a-1")
    wait_for(lambda: listener.waits, "the agent to wait for news", PATIENCE_SECONDS)
    guest.run(f"! {is_idle}")
    assert len(listener.waits) == 1
    node.tell("pause", "")
    guest.run(f": >{REQUESTS}/run/go")

    told = node.command_report("run", "finished")
    assert (told["outcome"], told["exit_status"], told["has_downloads"]) == ("out_of_scratch", 3, True)
    assert base64.b64decode(told["output_base64"]).endswith(b"\0last words\n")
    use = node.report(lambda report: report["leases"]["run"]["idle_seconds"] > 1)["leases"]["run"]
    assert use["scratch_used_bytes"] < 2 * MIB < GIB // 2 < use["scratch_peak_bytes"]
    guest.run(f"! pgrep -u {uid} && ! {is_idle}")
    with node.workdir("run") as workdir:
        stdout = io.BytesIO()
        status = Command(workdir).follow(stdout, io.BytesIO(), start=invocation)
        Command(workdir).note_fetched()
    group = f"/user.slice/user-{uid}.slice/nodemanager-command-{uid}.service"
    assert stdout.getvalue() == f"hunter2 {REQUESTS}/run\n0::{group}\nkept\n".encode() + bytes(MIB)
    assert status.scratch_peak_bytes > GIB // 2
    guest.run(f"systemctl stop user@{uid}")
    guest.wait_until(is_idle)

    # The state is the user's file, and the agent is root.
    record = f"/var/lib/nodemanager-commands/{uid}/record"
    guest.run(f"mv {record}/state /root/state; ln -s /root/state {record}/state")
    told = node.report(lambda report: report["leases"]["run"]["command"]["outcome"] == "interrupted")
    assert "output_base64" not in told["leases"]["run"]["command"]

    # No sample can see this one full, and it doesn't say why it fails. Having a neighbour, it meets its quota.
    node.lease("brief", scratch_gib=0.1, limit=3600, command="pending")
    assert node.command_report("brief", "pending")
    script = "fallocate -l $(($(stat -f -c '%a * %S' .) + 50000000)) most 2>/dev/null || { rm most; exit 1; }"
    with node.workdir("brief") as workdir:
        Command(workdir).start(Invocation(["sh", "-c", script], {}, has_downloads=False))
    assert node.command_report("brief", "finished")["outcome"] == "out_of_scratch"
    node.remove("brief")
    node.remove("run")
    assert not guest.run(f"find {REQUESTS} {{/run,/var/lib}}/nodemanager-commands -mindepth 1")
    assert not guest.run("systemctl list-units --all --no-legend 'nodemanager-command*'")


def test_on_ext4_a_newcomer_waits_for_its_promise_and_a_reboot_loses_nothing(node):
    guest = node.guest
    node.boot(shape_with(2, filesystem="ext4"), "i-ext4", filesystem="ext4")
    node.lease("first", scratch_gib=0.5, limit=3600, command="pending")
    assert "quota exceeded" in node.ssh("first", FILL).replace("No space left", "quota exceeded")

    node.offer("second", scratch_gib=1.5, keyed=False)
    node.report()
    report = node.report()
    assert (report["directories"], list(report["leases"])) == (["first"], ["first"])
    node.ssh("first", "rm fill*; echo kept >data")
    node.report(lambda report: "second" in report["directories"])
    node.offer("first", scratch_gib=0.5, limit=9000)
    node.report(lambda report: report["leases"]["first"]["time_limit"] == 9000)

    invocation = Invocation(["sh", "-c", "echo begun; touch begun; sleep 999"])
    with node.workdir("first") as workdir:
        Command(workdir).start(invocation)
    guest.wait_until(f"[[ -e {REQUESTS}/first/begun ]]")

    node.listener.status = 503
    guest.reboot()
    report = node.report()
    assert report["leases"]["first"]["command"]["outcome"] == "interrupted"
    with node.workdir("first") as workdir:
        stdout = io.BytesIO()
        assert Command(workdir).follow(stdout, io.BytesIO(), start=invocation).outcome == "interrupted"
        assert stdout.getvalue() == b"begun\n"
    assert report["directories"] == ["first", "second"]
    assert report["leases"]["first"]["time_limit"] == 9000
    assert report["leases"]["first"]["scratch_peak_bytes"] > 2 * GIB
    assert "quota exceeded" in node.ssh("first", f"grep -q kept data && {{ {FILL}; }}")
    guest.run(f"{AS_JOB} fallocate -l 1536M {REQUESTS}/second/all")


def test_a_kernel_without_quotas_still_serves_and_a_bad_lease_says_why(node):
    node.guest.run("modprobe -r quota_v2")
    node.guest.put("/run/modprobe.d/no-quotas.conf", b"install quota_v2 /bin/false\n")
    node.guest.add_command("useradd", "echo 'no \"room\"' >&2; exit 1")
    report = node.boot(shape_with(1, filesystem="ext4"), "i-no-quotas", filesystem="ext4")
    node.guest.run("rm /run/modprobe.d/no-quotas.conf")
    assert "quotas" not in report["capabilities"]
    assert report["limitation"].startswith("scratch is not enforced, as the image's kernel")

    node.lines["odd"] = "lease odd 1 x[$(touch${IFS}/run/ran)] 0 - - eA== - - -"
    node.offer("broken")
    report = node.lease("plain", scratch_gib=1, keyed=False)
    assert report["directories"] == ["plain"]
    errors = {name: lease["error"] for name, lease in report["leases"].items()}
    assert errors == {"odd": "its lease can't be read", "broken": 'no "room"', "plain": None}
    node.guest.run("[[ ! -e /run/ran ]]")


def test_slurm_jobs_get_quotas_and_slack_in_use_is_not_offered_again(node):
    guest = node.guest
    guest.add_command("slurmd", "exec sleep 1d")
    guest.add_command("squeue", "[[ $* == *tres* ]] && echo gres:gpu:1,gres:scratch:$(($3 - 10)) || echo RUNNING")
    guest.add_command("scontrol", '[[ $1 == update ]] && echo "$*" >>/run/scontrol')
    node.lines["join"] = "join nm-1"
    node.boot(replace(shape_with(4), pool="cloud"), "i-slurm-quotas")
    hook = "SLURMD_NODENAME=nm-1 SLURM_JOB_UID=1000 SLURM_JOB_ID={} /usr/local/libexec/nodemanager/slurm-{}.sh".format

    guest.run(f"{hook(11, 'prolog')}; {AS_JOB} fallocate -l 3500M /scratch/jobs/11/slack")
    guest.wait_until("grep -qsx 'update NodeName=nm-1 Gres=scratch:2' /run/scontrol")
    guest.run(f"{{ {hook(13, 'prolog')} && touch /run/admitted; }} &")
    guest.wait_until("[[ -d /scratch/jobs/13 ]]")
    node.report()
    node.report()
    guest.run("[[ ! -e /run/admitted ]]; rm /scratch/jobs/11/slack")
    guest.wait_until("[[ -e /run/admitted && $(tail -n 1 /run/scontrol) == *scratch:4 ]]")

    assert "No space left" in guest.run(f"TMPDIR=/scratch/jobs/11; {FILL}")
    guest.run(f"{AS_JOB} fallocate -l 3G /scratch/jobs/13/all; {hook(11, 'epilog')}")
    guest.wait_until("(($(df -B1G --output=size /scratch/jobs/13 | tail -n 1) == 5))")
    assert len(node.limits()) == 1

    # A job grows into what is free, and Slurm is left what its neighbour was promised.
    guest.run(f"rm /scratch/jobs/13/all; {hook(13, 'epilog')}; {hook(11, 'prolog')}; {hook(10, 'prolog')}")
    node.tell("raise", f"job_scratch 11 {3 * GIB}\njob_scratch 12 {GIB}\njob_scratch 10 $(reboot)")
    report = node.report(lambda report: report.get("jobs", {}).get("11", {}).get("scratch_bytes") == 3 * GIB)
    assert {job: each["scratch_bytes"] for job, each in report["jobs"].items()} == {"10": 0, "11": 3 * GIB}
    guest.wait_until("[[ $(tail -n 1 /run/scontrol) == *scratch:2 ]]")

    # With a volume added, it grows no further than there is room, and Slurm is offered no more than at first.
    volume = guest.new_import(4 * GIB)
    guest.plug(volume)
    node.tell("grow", f"grow more vol-{volume.serial[3:]}:/dev/sdz:4")
    guest.wait_until("[[ $(tail -n 1 /run/scontrol) == *scratch:4 ]]")
    guest.run(hook(12, "prolog"))
    node.tell("raise", f"job_scratch 11 {100 * GIB}")
    jobs = node.report(lambda report: report["jobs"]["11"]["scratch_bytes"] > 3 * GIB)["jobs"]
    grown = jobs["11"]["scratch_bytes"]
    assert (jobs["12"]["scratch_bytes"], grown // GIB) == (2 * GIB, 6)
    guest.wait_until("[[ $(tail -n 1 /run/scontrol) == *scratch:3 ]]")  # just what the jobs' GRES come to
    assert "No space left" in guest.run(f"TMPDIR=/scratch/jobs/10; {FILL}")
    guest.run(f"cd /scratch/jobs; {AS_JOB} fallocate -l {grown} 11/all; {AS_JOB} fallocate -l 2G 12/all")
    node.report(lambda report: report["jobs"]["11"]["scratch_used_bytes"] >= grown)
    guest.run(hook(11, "epilog"))
    guest.wait_until("[[ $(tail -n 1 /run/scontrol) == *scratch:4 ]]")
