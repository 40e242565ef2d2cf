"""The process that `benchmarks.scale` measures: the real actors, store and API, on the in-memory cloud.

It prints a line of JSON for each launch, termination and longest step. It runs until its input is closed.
"""

import json
import logging
import pickle
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import nodemanager.daemon.wiring  # noqa: F401  (a real start pays for these imports)
from nodemanager.actors.fleet import FleetActor
from nodemanager.actors.gc_tuning import favour_quick_answers
from nodemanager.actors.system import RunningFleet
from nodemanager.api.server import ApiServer
from nodemanager.cli.daemon.log import log_to_stderr
from nodemanager.config.load import read_config
from nodemanager.setup.load import load_offline
from nodemanager.simulation.cloud import MemoryCloud
from nodemanager.store.sqlite import SqliteStore


class LastingCloud:
    """Safe from any thread. It outlives the process, as the calls that changed it are saved and made again."""

    def __init__(self, path):
        self._cloud, self._lock = MemoryCloud(time.time), threading.Lock()
        self._calls = path.open("a+b")
        self._calls.seek(0)
        while self._calls.peek(1):
            name, argument = pickle.load(self._calls)
            getattr(self._cloud, name)(argument)

    def __getattr__(self, name):
        def call(argument):
            with self._lock:
                return getattr(self._cloud, name)(argument)

        return call

    def launch(self, order):
        called_at = time.monotonic()
        with self._lock:
            # A real cloud keeps the user data out of the daemon's memory.
            instances = self._change("launch", replace(order, user_data=b""))
            token = order.user_data.partition(b" ")[0].decode()
            ids = [instance.id for instance in instances]
            say(launched=ids, at=called_at, token=token, scratch_bytes=order.shape.scratch_bytes)
        return instances

    def terminate(self, instance_ids):
        with self._lock:
            self._change("terminate", instance_ids)
            say(terminated=instance_ids)

    def _change(self, name, argument):
        result = getattr(self._cloud, name)(argument)
        self._calls.write(pickle.dumps((name, argument)))
        self._calls.flush()
        return result


def say(**news):
    print(json.dumps(news) + "\n", end="", flush=True)  # in one write, as threads share the stream


def time_steps():
    """Tell of each step of the core that is longer than all before it, with its storing, answering and logging."""
    step, longest = FleetActor._step, 0.0

    def timed_step(actor):
        nonlocal longest
        began = time.monotonic()
        step(actor)
        if (seconds := time.monotonic() - began) > longest:
            longest = seconds
            say(longest_step=seconds)

    FleetActor._step = timed_step


def main():
    log_to_stderr(logging.INFO)
    favour_quick_answers()
    config = read_config(Path(sys.argv[1]))
    loaded, state_dir = load_offline(config).setup, config.settings.daemon.state_dir
    setup = replace(
        loaded, write_user_data=lambda shape, boot: f"{boot.token} ".encode() + loaded.write_user_data(shape, boot)
    )
    store, server = SqliteStore(state_dir), ApiServer(config.settings.api)
    cloud = LastingCloud(state_dir / "cloud.pickle")
    server.start(RunningFleet(setup, store, lambda: cloud, lambda why: say(died=why)))
    time_steps()
    say(serving=True)
    sys.stdin.read()
    server.stop()


if __name__ == "__main__":
    main()
