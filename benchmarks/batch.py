"""The largest batch against many sizes: how soon it is answered and launched, and the core's longest step. Linux only.

Each batch meets the nodes of those before it, once they have booted. It runs the daemon of `benchmarks.scale`.
"""

import argparse
import asyncio
import gc
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.scale import MOST_SECONDS, Bench, row
from benchmarks.scale_clients import call
from nodemanager.api.jobs import MAX_BATCH

CORES = {"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16, "12xlarge": 48}
PRICE_OF_A_CORE = {"c5": 0.0425, "m5": 0.048, "m5d": 0.0565, "r5": 0.063}
SIZE = "[Size s{number}]\ninstance_type = {name}\nprice = {price:.4f}\nscratch = {scratch}\nmax_scratch = 4T\n"


def sizes_of(count):
    """The small ones come first, so that a search in the config's order is at its slowest."""
    types = [
        (f"{family}.{name}", cores * price)
        for name, cores in CORES.items()
        for family, price in PRICE_OF_A_CORE.items()
    ]
    for number in range(count):
        name, price = types[number * len(types) // count]
        yield SIZE.format(number=number, name=name, price=price * (1 - number / count / 20), scratch=20 + number % 50)


async def run(folder, sizes, requests):
    bench = Bench(folder, 3 * requests, 0, "".join(sizes_of(sizes)))
    names = cycle(f"s{number}" for number in range(sizes // 2, sizes))
    kinds = {
        "Distinct amounts": lambda: bench.distinct_job(bench.random.randint(1, 8)),
        "The same again": lambda: bench.distinct_job(bench.random.randint(1, 8)),
        "Each names a size": lambda: bench.distinct_job(1) | {"size": next(names)},
    }
    row("Batch", "Answered, s", "All have nodes, s", "Nodes", "Longest step so far, ms")
    print("|---|--:|--:|--:|--:|")
    async with asyncio.timeout(MOST_SECONDS), bench.daemon():
        await bench.until(lambda status: status["listed_at"])
        for name, make_job in kinds.items():
            rows = [{"id": f"job-{next(bench.numbers)}", **make_job()} for _ in range(requests)]
            began = time.monotonic()
            await call(bench.port, "POST", "/v1/requests", {"requests": rows}, parse=False)
            answered = time.monotonic() - began
            status = await bench.until(lambda status: not status["counts"]["requests"]["waiting"])
            placed, nodes = time.monotonic() - began, status["usage"]["nodes"]
            row(name, f"{answered:.2f}", f"{placed:.1f}", f"{nodes:,}", f"{1000 * bench.longest_step:,.0f}")
            await bench.until(lambda status: not status["counts"]["requests"]["placed"])
        bench.nodes.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, default=1_000)
    parser.add_argument("--requests", type=int, default=MAX_BATCH)
    options = parser.parse_args()
    gc.disable()  # a pause here would be counted against the daemon
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder), options.sizes, options.requests))


if __name__ == "__main__":
    main()
