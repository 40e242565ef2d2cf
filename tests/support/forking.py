"""Starts `nodemanager` as a fork of a process that has done nothing but import it, which is most of a start's work."""

import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "nodemanager.cli.main", "nodemanager.daemon.wiring"])


class Fork:
    """The part of `Popen` that tests use. The process has this one's present environment and working directory."""

    def __init__(self, arguments, log_path):
        self._process = _FORKS.Process(target=_run, args=(list(map(str, arguments)), dict(os.environ), log_path))
        log_path.touch()
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("nodemanager", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):  # it may have ended just now
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, environment, log_path):
    from nodemanager.cli.main import main

    assert "network_guard" in sys.modules, "the fork server was started without the tests' guard"
    os.environ.clear()
    os.environ.update(environment)
    with log_path.open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    sys.argv[1:] = arguments
    main()
