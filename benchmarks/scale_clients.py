"""Those who call the daemon in `benchmarks.scale`. They speak bare HTTP, so as to leave it the processor."""

import asyncio
import json
import time
from contextlib import closing

from nodemanager.model.reports import REPORT_PATH

MOST_REPORTS_AT_ONCE = 16
BOOT_SECONDS = 30  # nodes of one launch come up spread over this long


async def call(port, method, path, body=None, token="", parse=True):
    """On a new connection, as a node's reports and the command line's calls are. Raises OSError unless it succeeds."""
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {len(content)}\r\n"
    if token:
        head += f"Authorization: Bearer {token}\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        writer.write(f"{head}\r\n".encode() + content)
        reply = await reader.read()
    if not reply.startswith(b"HTTP/1.1 2"):
        raise OSError(f"{method} {path} got {reply[:500]!r}")
    return json.loads(reply.partition(b"\r\n\r\n")[2]) if parse else None


class Nodes:
    """Each boots, keeps the directories that it is told to, and checks in at the interval that replies give it."""

    def __init__(self, port, random):
        self.reports = self.failures = 0
        self._port, self._random = port, random
        self._tasks = {}
        self._turn = asyncio.Semaphore(MOST_REPORTS_AT_ONCE)

    def start(self, instance_ids, token, scratch_bytes):
        for instance_id in instance_ids:
            if instance_id not in self._tasks:
                self._tasks[instance_id] = asyncio.create_task(self._live(instance_id, token, scratch_bytes))

    def stop(self, instance_ids=None):
        for instance_id in list(self._tasks) if instance_ids is None else instance_ids:
            if task := self._tasks.pop(instance_id, None):
                task.cancel()

    async def _live(self, instance_id, token, scratch_bytes):
        directories = set()
        report = {"instance_id": instance_id, "ok": True, "scratch_bytes": scratch_bytes}
        await asyncio.sleep(self._random.uniform(0, min(BOOT_SECONDS, len(self._tasks) / 100)))
        share = self._random.random()  # of the first interval, so that check-ins spread out as an older fleet's have
        while True:
            reply = await self._report({**report, "directories": list(directories)}, token)
            before, directories = directories, directories.union(reply["make"]).difference(reply["remove"])
            if directories == before:
                await asyncio.sleep(reply["interval"] * share)
                share = 1

    async def _report(self, report, token):
        while True:
            try:
                async with self._turn:
                    reply = await call(self._port, "POST", REPORT_PATH, report, token)
            except OSError:
                self.failures += 1
                await asyncio.sleep(5)
            else:
                self.reports += 1
                return reply


async def timed(awaitable):
    began = time.monotonic()
    await awaitable
    return time.monotonic() - began


async def steadily(per_second, seconds, make_call, random):
    """The seconds that each call took. None waits for the one before, or a stall would be counted only once."""
    began, calls = time.monotonic(), []
    for offset in sorted(random.uniform(0, seconds) for _ in range(int(per_second * seconds))):
        await asyncio.sleep(began + offset - time.monotonic())
        calls.append(asyncio.create_task(timed(make_call())))
    return sorted(await asyncio.gather(*calls))
