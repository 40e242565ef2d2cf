"""The daemon under a large fleet: its memory, its restart, and how soon it answers. Linux only.

The daemon is a process of its own (`scale_daemon`). This one plays its nodes and users, over loopback.
"""

import argparse
import asyncio
import gc
import json
import os
import re
import socket
import sys
import tempfile
import time
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from random import Random

from benchmarks.scale_clients import Nodes, call, steadily

READS_PER_SECOND = 50
CHANGES_PER_SECOND = 10  # submissions, and as many releases
TEAMS = 50
BATCH = 5_000
IDLE_TRIALS = 3
MOST_SECONDS = 900

CONFIG = """
[Daemon]
state_dir = state
max_nodes = {max_nodes}
[API]
listen = 127.0.0.1:{port}
node_url = http://127.0.0.1:{port}
[Cloud]
endpoint_url = http://127.0.0.1:{port}  # never called; it lets node_url be loopback
"""
SIZE = """
[Size {name}]
price = {price}
scratch = 100
max_scratch = 4T
"""
PRICES = {"c5.4xlarge": 0.68, "m5.4xlarge": 0.768, "m5d.4xlarge": 0.904, "r5.4xlarge": 1.008, "r5d.4xlarge": 1.152}
SIZES = "".join(SIZE.format(name=name, price=price) for name, price in PRICES.items())


class Bench:
    """A state directory, the daemon that runs on it, and its nodes and users."""

    def __init__(self, folder, max_nodes, roles, sizes=SIZES):
        self.longest_step = 0.0
        self.roles = [f"team-{number % TEAMS}/role-{number}" for number in range(roles)]
        self.random, self.numbers, self.open_ids = Random(1), count(), []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.nodes, self.first_launch = Nodes(self.port, Random(2)), asyncio.Future()
        self.shapes = [self.distinct_job(cores) for cores in (1, 1, 1, 1, 4) * 10]
        self.config, self.log = folder / "scale.ini", folder / "daemon.log"
        self.config.write_text(CONFIG.format(port=self.port, max_nodes=max_nodes) + sizes)

    @asynccontextmanager
    async def daemon(self):
        """Gives the process once it serves, and kills it at the end."""
        with self.log.open("ab") as log:
            command = sys.executable, "-m", "benchmarks.scale_daemon", self.config
            process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=log)
        serving = asyncio.Event()
        listener = asyncio.create_task(self._listen(process, serving, asyncio.current_task()))
        try:
            await serving.wait()
            yield process
        finally:
            listener.cancel()
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def _listen(self, process, serving, user):
        async for line in process.stdout:
            match news := json.loads(line):
                case {"launched": ids}:
                    self.nodes.start(ids, news["token"], news["scratch_bytes"])
                    if not self.first_launch.done():
                        self.first_launch.set_result(news["at"])
                case {"terminated": ids}:
                    self.nodes.stop(ids)
                case {"longest_step": seconds}:
                    self.longest_step = max(self.longest_step, seconds)
                case {"serving": True}:
                    serving.set()
                case {"died": _}:
                    break
        print(f"The daemon failed. Its log ends:\n{self.log.read_text()[-3000:]}", file=sys.stderr)
        user.cancel()

    async def set_terms(self):
        """Every role gets a weight and a quota, whose limit is never reached."""
        if self.roles:
            weights = [{"role": role, "weight": self.random.randint(1, 3)} for role in self.roles]
            await call(self.port, "PUT", "/v1/weights", weights)
        for role in self.roles:
            await call(self.port, "PUT", f"/v1/quota/{role}", {"guarantee": {"nodes": 1}, "limit": {"nodes": 1000}})

    def with_a_role(self, job):
        return job | {"role": self.random.choice(self.roles)} if self.roles else job

    def like_job(self):
        return self.random.choice(self.shapes)

    def distinct_job(self, cores=4):
        ram, scratch = self.random.randrange(512, 4096), self.random.randrange(1024, 40960)
        return {"cores": cores, "ram": f"{cores * ram}M", "scratch": f"{cores * scratch}M", "time_limit": "4h"}

    async def submit_many(self, total, make_job):
        for done in range(0, total, BATCH):
            rows = [
                {"id": f"job-{next(self.numbers)}", **self.with_a_role(make_job())}
                for _ in range(min(BATCH, total - done))
            ]
            await call(self.port, "POST", "/v1/requests", {"requests": rows}, parse=False)
            self.open_ids += [row["id"] for row in rows]

    async def submit(self):
        request_id = f"job-{next(self.numbers)}"
        await call(self.port, "PUT", f"/v1/requests/{request_id}", self.with_a_role(self.like_job()))
        self.open_ids.append(request_id)

    async def release(self):
        request_id = self.open_ids.pop(self.random.randrange(len(self.open_ids)))
        await call(self.port, "DELETE", f"/v1/requests/{request_id}")

    async def read(self):
        await call(self.port, "GET", f"/v1/requests/{self.random.choice(self.open_ids)}")

    async def status(self):
        return await call(self.port, "GET", "/v1/status")

    async def until(self, holds):
        while not holds(status := await self.status()):
            await asyncio.sleep(0.25)
        return status


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def percentiles(seconds):
    return " / ".join(f"{1000 * seconds[int(share * (len(seconds) - 1))]:,.1f}" for share in (0.5, 0.99, 1))


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


async def time_to_launch(folder, roles):
    bench = Bench(folder, 1 + roles, roles)
    async with bench.daemon():
        await bench.set_terms()
        await bench.until(lambda status: status["listed_at"])
        began = time.monotonic()
        await bench.submit()
        called_at = await bench.first_launch
        bench.nodes.stop()
    return called_at - began


async def fill(bench, nodes, requests):
    """Until there are at least this many of each, and every node has booted."""
    await bench.submit_many(requests, bench.like_job)
    while True:
        status = await bench.until(lambda s: not s["counts"]["requests"]["waiting"] or s["usage"]["nodes"] >= nodes)
        if (short := nodes - status["usage"]["nodes"]) <= 0:
            break
        await bench.submit_many(10 * short, bench.like_job)
    await bench.until(lambda status: not status["counts"]["requests"]["placed"])


async def measure(bench, name, seconds):
    reports, began = bench.nodes.reports, time.monotonic()
    reads, submissions, _ = await asyncio.gather(
        steadily(READS_PER_SECOND, seconds, bench.read, Random(3)),
        steadily(CHANGES_PER_SECOND, seconds, bench.submit, Random(4)),
        steadily(CHANGES_PER_SECOND, seconds, bench.release, Random(5)),
    )
    rate, status = (bench.nodes.reports - reports) / (time.monotonic() - began), await bench.status()
    counts = status["usage"]["nodes"], len(bench.open_ids), status["counts"]["requests"]["waiting"], round(rate)
    row(name, *(f"{n:,}" for n in counts), percentiles(reads), percentiles(submissions), f"{os.getloadavg()[0]:.1f}")


async def run(folder, nodes, requests, seconds, roles):
    bench = Bench(folder, nodes + nodes // 10, roles)
    async with bench.daemon() as process:
        await bench.set_terms()
        began = time.monotonic()
        await fill(bench, nodes, requests)
        print(f"Filled in {time.monotonic() - began:.0f} s. Times are p50 / p99 / worst, in ms.\n")
        row("While", "Nodes", "Open requests", "Waiting", "Reports a second", "GET", "PUT", "Load average")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        await measure(bench, "Nodes check in", seconds)
        await asyncio.gather(
            bench.submit_many(requests // 10, bench.distinct_job),  # more than the cap leaves room for
            measure(bench, f"{requests // 10:,} distinct requests arrive, and are planned and launched", seconds),
        )
        await measure(bench, "The rest of them wait at the cap", seconds)
        peak, failures = peak_megabytes(process), bench.nodes.failures
    began = time.monotonic()
    async with bench.daemon() as process:
        await bench.read()
        read_after = time.monotonic() - began
        await bench.submit()
        acknowledged_after = time.monotonic() - began
        await measure(bench, "Just restarted", seconds)
        peak = max(peak, peak_megabytes(process))
        bench.nodes.stop()
    print(
        f"\nPeak resident memory of the daemon: {peak:,.0f} MB. Reports that failed before the restart: {failures:,}."
    )
    print(f"The core's longest step, after its first: {1000 * bench.longest_step:,.0f} ms.")
    print(f"Restart after SIGKILL: first read at {read_after:.1f} s, first submission at {acknowledged_after:.1f} s.")


async def run_all(options):
    async with asyncio.timeout(MOST_SECONDS):
        with tempfile.TemporaryDirectory() as folder:
            await run(Path(folder), options.nodes, options.requests, options.seconds, options.roles)
        trials = []
        for _ in range(IDLE_TRIALS):
            with tempfile.TemporaryDirectory() as folder:
                trials.append(await time_to_launch(Path(folder), options.roles))
        print(f"Request to launch call on an idle daemon, worst of {IDLE_TRIALS}: {1000 * max(trials):,.0f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--requests", type=int, default=100_000, help="about ten fit on a node")
    parser.add_argument("--seconds", type=float, default=30, help="how long each of the four loads lasts")
    parser.add_argument("--roles", type=int, default=0, help=f"spread the requests over this many, in {TEAMS} teams")
    gc.disable()  # a pause here would be counted against the daemon
    asyncio.run(run_all(parser.parse_args()))


if __name__ == "__main__":
    main()
