"""Runs a command once, keeps its output, measures it, and records how it ended."""

import binascii
import errno
import fcntl
import os
import select
import signal
import socket
import struct
import sys
import time

MIB = 1 << 20
STATE_BYTES = 8192
TAIL_BYTES = 3072
# How much of each stream the root disk takes while scratch is full.
OVERFLOW_BYTES = 8 * MIB
# A write can be refused with this much still free.
FULL_BYTES = 4 * MIB
# A job that fails this soon after its scratch was full, or after a shutdown began, has failed because of that.
FULL_SECONDS, SHUTDOWN_SECONDS = 10, 90
# How long children that outlive the command may go on writing, and how long anything has to obey SIGTERM.
LINGER_SECONDS, TERM_SECONDS = 2, 5
RECORD_EVERY_SECONDS = 10


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def read_counters(path: str) -> "dict[bytes, int]":
    words = read(path).split()
    return {words[index]: int(words[index + 1]) for index in range(0, len(words), 2)}


class Output:
    """One stream of the command's. It comes through a pipe, as `>/dev/stderr` would truncate a file."""

    def __init__(self, name: str, spool: str, record: str) -> None:
        self.pipe, self.inlet = os.pipe()
        self.name, self.spool, self.record = name, spool, record
        self.tail = b""
        self.size = self.overflowed = 0
        self.segment = -1
        self.folder = ""

    def keep(self, data: bytes) -> bool:
        """Return whether there was room for all of it."""
        self.tail = (self.tail + data)[-TAIL_BYTES:]
        data = self._append(self.spool, data)
        self.overflowed += len(data)
        return not data or (self.overflowed <= OVERFLOW_BYTES and not self._append(self.record, data))

    def _append(self, folder: str, data: bytes) -> bytes:
        """Return what could not be written."""
        try:
            if folder != self.folder:
                self._begin_segment(folder)
            while data:
                written = os.write(self.segment, data)
                self.size, data = self.size + written, data[written:]
        except OSError:
            pass
        return data

    def _begin_segment(self, folder: str) -> None:
        segment = os.open(f"{folder}/{self.name}.{self.size}", os.O_WRONLY | os.O_CREAT, 0o600)
        if self.folder:
            os.close(self.segment)
        self.segment, self.folder = segment, folder


class Session:
    """The command's processes on a machine that is no node: those of its session."""

    def __init__(self, leader: int) -> None:
        self.leader = leader

    def pids(self) -> "list[int]":
        if sys.platform == "linux":
            names = os.listdir("/proc")
        else:
            with os.popen("ps -A -o pid=") as listing:
                names = listing.read().split()
        return [int(name) for name in names if name.isdigit() and self._is_alive(int(name))]

    def _is_alive(self, pid: int) -> bool:
        try:
            # In a container, nothing may ever reap an orphan.
            return os.getsid(pid) == self.leader and b") Z " not in read(f"/proc/{pid}/stat")
        except OSError:
            return False

    def ram_bytes(self) -> int:
        return 0

    def ran_out_of_memory(self) -> bool:
        return False


class Unit:
    """The command's processes on a node: those of this systemd unit, under either version of cgroups."""

    def __init__(self) -> None:
        paths = dict(line.split(":", 2)[1:] for line in read("/proc/self/cgroup").decode().splitlines())
        if "memory" in paths:
            self.group = "/sys/fs/cgroup/systemd" + paths["name=systemd"]
            self.memory, self.events = "/sys/fs/cgroup/memory" + paths["memory"], "memory.oom_control"
        else:
            self.group = self.memory = "/sys/fs/cgroup" + paths[""]
            self.events = "memory.events"

    def pids(self) -> "list[int]":
        found = [int(pid) for folder, _, _ in os.walk(self.group) for pid in read(f"{folder}/cgroup.procs").split()]
        return [pid for pid in found if pid != os.getpid()]

    def ram_bytes(self) -> int:
        """Return what can't be reclaimed. The kernel's own peak counts cached files too."""
        counters = read_counters(f"{self.memory}/memory.stat")
        if b"anon" in counters:
            return counters[b"anon"] + counters[b"shmem"]
        return counters.get(b"total_rss", 0) + counters.get(b"total_shmem", 0)

    def ran_out_of_memory(self) -> bool:
        return read_counters(f"{self.memory}/{self.events}").get(b"oom_kill", 0) > 0


class QuotaRefusals:
    """Hears from the kernel when the directory's quota refuses a write, however soon the space is freed after."""

    # From linux/netlink.h, genetlink.h, quota.h and fs.h. The multicast group for quotas has a fixed number.
    NETLINK_GENERIC, GROUP, HEADER_BYTES, FS_IOC_FSGETXATTR = 16, 17, 20, 0x801C581F
    QUOTA_TYPE, QUOTA_ID, WARNING = 1, 2, 3
    PROJECT_QUOTA, HARD_LIMITS = 2, (1, 4)

    def __init__(self) -> None:
        folder = os.open(".", os.O_RDONLY)
        try:
            self.project = struct.unpack_from("I", fcntl.ioctl(folder, self.FS_IOC_FSGETXATTR, bytes(28)), 12)[0]
        finally:
            os.close(folder)
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, self.NETLINK_GENERIC)
        self.socket.bind((0, 1 << (self.GROUP - 1)))

    def has_news(self) -> bool:
        """Return whether there was a refusal since the last call."""
        is_refused = False
        for _ in range(1000):  # a job may be refused as fast as this reads
            try:
                is_refused |= self._is_ours(self.socket.recv(4096, socket.MSG_DONTWAIT))
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    break
        return is_refused

    def _is_ours(self, message: bytes) -> bool:
        fields, offset = {}, self.HEADER_BYTES
        while offset + 4 <= len(message):
            length, kind = struct.unpack_from("HH", message, offset)
            fields[kind] = int.from_bytes(message[offset + 4 : offset + length], sys.byteorder)
            offset += max((length + 3) & ~3, 4)
        quota = fields.get(self.QUOTA_TYPE), fields.get(self.QUOTA_ID)
        return quota == (self.PROJECT_QUOTA, self.project) and fields.get(self.WARNING) in self.HARD_LIMITS


class Scratch:
    """Watches the space that the request's directory takes."""

    def __init__(self, has_quota: bool) -> None:
        self.has_quota = has_quota
        self.peak = self.limit = 0
        self.full_at = self.walk_at = float("-inf")
        try:
            self.refusals = QuotaRefusals() if has_quota else None
        except OSError:
            self.refusals = None

    def measure(self, is_last: bool = False) -> None:
        if self.refusals and self.refusals.has_news():
            self.full_at = time.monotonic()
        try:
            space = os.statvfs(".")
        except OSError:
            return
        # Under a project quota, these are the quota's figures.
        self.limit = space.f_blocks * space.f_frsize
        if space.f_bavail * space.f_frsize < FULL_BYTES or (space.f_files and not space.f_favail):
            self.full_at = time.monotonic()
        if self.has_quota:
            self.peak = max(self.peak, (space.f_blocks - space.f_bfree) * space.f_frsize)
        elif is_last or time.monotonic() >= self.walk_at:
            began = time.monotonic()
            self.peak = max(self.peak, self._walk())
            self.walk_at = began + 50 * (time.monotonic() - began)

    def _walk(self) -> int:
        blocks = 0
        for folder, _, names in os.walk("."):
            for name in names:
                try:
                    blocks += os.lstat(f"{folder}/{name}").st_blocks
                except OSError:
                    continue
        return blocks * 512

    def ran_out(self, stderr: bytes) -> bool:
        """Where the disk fills before any quota, the kernel tells nobody, and this rests on samples.

        A program such as `sort` frees the space as it fails, between two of them. It then quotes the system.
        """
        quoted = any(os.strerror(code).encode() in stderr for code in (errno.ENOSPC, errno.EDQUOT))
        return time.monotonic() - self.full_at < FULL_SECONDS or (quoted and self.peak >= self.limit // 4)


class Supervisor:
    def __init__(self, record: str, spool: str, has_downloads: bool, has_quota: bool) -> None:
        self.record, self.has_downloads = record, has_downloads
        self.stdout, self.stderr = Output("stdout", spool, record), Output("stderr", spool, record)
        self.open_outputs = {output.pipe: output for output in (self.stdout, self.stderr)}
        self.scratch = Scratch(has_quota)
        self.tail = b""
        self.ram_peak = 0
        self.has_lost_output = False
        self.began = self.recorded_at = time.monotonic()
        self.measure_at = self.terminated_at = float("-inf")
        # Any signal ends a wait for output, so that the command's end is seen at once.
        self.wakeups, inlet = os.pipe()
        os.set_blocking(inlet, False)
        signal.set_wakeup_fd(inlet)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._note_termination)

    def _note_termination(self, *_: object) -> None:
        """A shutdown signals the command too. A job's own `pkill python` must not end it."""
        self.terminated_at = time.monotonic()

    def run(self, argv: "list[bytes]", environment: "dict[bytes, bytes]", is_unit: bool) -> None:
        # The last state has its blocks from the start, in case the disk fills up.
        with open(f"{self.record}/state.last", "wb") as file:
            file.write(b" " * STATE_BYTES)
        self.write_state("state.next", "running - -", must_last=True)
        if self.is_told_to_stop():
            self.write_state("state.last", "finished stopped -")
            return
        self.pid = os.fork()
        if not self.pid:
            become(argv, environment, self.stdout.inlet, self.stderr.inlet)
        os.close(self.stdout.inlet)
        os.close(self.stderr.inlet)
        self.processes: Unit | Session = Unit() if is_unit else Session(self.pid)
        self.status: int | None = None

        while self.status is None and not self.has_lost_output and not self.is_told_to_stop():
            self.tend()
        was_stopped = self.status is None
        deadline = time.monotonic() + LINGER_SECONDS
        while not was_stopped and self.open_outputs and time.monotonic() < deadline:
            self.tend()
        self.end_processes()
        self.scratch.measure(is_last=True)
        if self.has_lost_output:
            self.status = self.status or 1
        status = "-" if self.status is None else self.status
        self.write_state("state.last", f"finished {self.outcome(was_stopped)} {status}")

    def is_told_to_stop(self) -> bool:
        return os.path.exists(f"{self.record}/stop") or not os.path.exists(f"{self.record}/lock")

    def tend(self) -> None:
        """Wait a moment for output or for the command's end, and do what is due."""
        now = time.monotonic()
        if now >= self.measure_at:
            self.scratch.measure()
            self.ram_peak = max(self.ram_peak, self.processes.ram_bytes())
            # Often at first, so that a short job is seen.
            self.measure_at = now + min(0.25, 0.02 + (now - self.began) / 50)
        if now >= self.recorded_at + RECORD_EVERY_SECONDS:
            self.recorded_at = now
            try:
                self.write_state("state.next", "running - -")
            except OSError:
                pass
        self.copy_output(max(0, self.measure_at - now))
        if self.status is None:
            pid, status, usage = os.wait4(self.pid, os.WNOHANG)
            if pid:
                self.status = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                # This is the largest single process, however briefly it lived.
                self.ram_peak = max(self.ram_peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))

    def copy_output(self, wait_seconds: float) -> bool:
        """Return whether there was any."""
        ready = select.select([self.wakeups, *self.open_outputs], [], [], wait_seconds)[0]
        for pipe in ready:
            data = os.read(pipe, MIB)
            if pipe == self.wakeups:
                continue
            if not data:
                del self.open_outputs[pipe]
                continue
            self.tail = (self.tail + data)[-TAIL_BYTES:]
            output = self.open_outputs[pipe]
            overflowed = output.overflowed
            if not output.keep(data):
                self.has_lost_output = True
            if output.overflowed > overflowed:  # scratch has just refused a write, and may be emptied at once
                self.scratch.measure()
        return bool(ready)

    def end_processes(self) -> None:
        """End all that is left of the command, so that its files are final, and take its last words."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + TERM_SECONDS
            signalled: set[int] = set()
            while time.monotonic() < deadline:
                pids = set(self.processes.pids())
                if not pids and self.status is not None:
                    break
                # What a handler of SIGTERM starts is left to finish.
                for pid in pids if number == signal.SIGKILL or not signalled else ():
                    try:
                        os.kill(pid, number)
                    except OSError:
                        continue
                signalled |= pids
                self.tend()
        deadline = time.monotonic() + LINGER_SECONDS
        while self.copy_output(0) and time.monotonic() < deadline:
            pass

    def outcome(self, was_stopped: bool) -> str:
        if self.has_lost_output:
            return "out_of_scratch"
        if was_stopped:
            return "stopped"
        if self.status == 0:
            return "exited"
        if self.processes.ran_out_of_memory():
            return "out_of_memory"
        if time.monotonic() - self.terminated_at < SHUTDOWN_SECONDS:
            return "interrupted"
        return "out_of_scratch" if self.scratch.ran_out(self.stderr.tail) else "exited"

    def write_state(self, draft: str, words: str, must_last: bool = False) -> None:
        figures = f"{int(self.has_downloads)} {self.ram_peak} {self.scratch.peak} {time.monotonic() - self.began:.3f}"
        tail = binascii.b2a_base64(self.tail).strip() or b"-"
        with open(os.open(f"{self.record}/{draft}", os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
            file.write(f"{words} {figures} ".encode() + tail + b"\n")
            file.truncate()
            if must_last:
                os.fsync(file.fileno())
        os.rename(f"{self.record}/{draft}", f"{self.record}/state")
        if must_last:
            folder = os.open(self.record, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)


def become(argv: "list[bytes]", environment: "dict[bytes, bytes]", stdout: int, stderr: int) -> None:
    """Turn this new process into the command, or else exit as a shell would."""
    status = 126
    try:
        os.setsid()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        # When memory runs out, the kernel is to kill the command and not its supervisor.
        if os.access("/proc/self/oom_score_adj", os.W_OK):
            with open("/proc/self/oom_score_adj", "wb") as file:
                file.write(b"1000")
        try:
            os.execvpe(argv[0], argv, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            os.execve("/bin/bash", [b"bash", b"-c", b'exec -- "$@"', b"nodemanager", *argv], environment)
    except OSError as error:
        status = 127 if error.errno == errno.ENOENT else 126
        os.write(2, b"nodemanager: can't run " + argv[0] + f": {error.strerror}\n".encode())
    finally:
        os._exit(status)


def wake_agent(bell: str) -> None:
    """Have the node report now. If its agent is not listening, the next check-in tells of the end."""
    try:
        os.write(os.open(bell, os.O_WRONLY | os.O_NONBLOCK), b".")
    except OSError:
        return


def supervise(
    *,
    argv: "list[bytes]",
    environment: "dict[bytes, bytes]",
    notes: bytes,
    has_downloads: bool,
    directory: bytes,
    record: str,
    spool: str,
    is_unit: bool,
) -> None:
    """Run the command, unless this record has had one."""
    # The file holds the command's variables, and systemd starts the unit for as long as it is there.
    try:
        os.unlink(sys.argv[0])
    except FileNotFoundError:
        pass
    lock = os.open(f"{record}/lock", os.O_RDWR | os.O_CREAT, 0o600)
    if os.path.exists(f"{record}/state"):
        return
    fcntl.flock(lock, fcntl.LOCK_EX)
    if os.path.exists(f"{record}/state"):
        return
    with open(f"{record}/notes", "wb") as file:
        file.write(notes)
    os.chdir(directory)
    has_quota = is_unit and os.environ.get("HAS_QUOTA") == "1"
    Supervisor(record, spool, has_downloads, has_quota).run(argv, environment, is_unit)
    if is_unit:
        wake_agent(os.environ.get("BELL", ""))
