"""The CPU time that a long Slurm queue takes to become demand, from full-size JSON in each release's shape."""

import argparse
import json
import math
import random
import sys
import time

from nodemanager.model.settings import Pool
from nodemanager.slurm.demand import demand_of
from nodemanager.slurm.members import members_of
from nodemanager.slurm.replies import read_jobs
from tests.slurm.captured.replies import VERSIONS, job_named

TARGET_SECONDS = 2.0


def make_queue(version, count, kinds):
    """Copies of a whole captured record, indented as squeue prints them."""
    fields = ("job_id", "priority", "memory_per_node", "minimum_tmp_disk_per_node")
    marks = {field: 987654320 + index for index, field in enumerate(fields)}
    template = json.dumps(job_named(version, "threads", **marks), indent=2).replace("\n", "\n    ")
    template = template.replace("%", "%%")
    for field, mark in marks.items():
        template = template.replace(str(mark), f"%({field})d")
    rng, records = random.Random(0), []
    for job_id in range(1, count + 1):
        kind = job_id % kinds
        values = (job_id, rng.randrange(1, 10**6), 1024 + kind, 1024 * (kind % 500))
        records.append((template % dict(zip(fields, values, strict=True))).encode())
    return b'{"errors": [], "jobs": [%b]}' % b",\n".join(records)


def measure(text, count):
    start = time.process_time()
    jobs = read_jobs(text)
    wanted = demand_of(jobs, [Pool("cloud")], {"cloud": 64}, {}, math.inf)
    members_of([], jobs)
    seconds = time.process_time() - start
    assert len(wanted) == count
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50_000)
    count = parser.parse_args().jobs
    slowest = 0.0
    for version in VERSIONS:
        for kinds in (min(200, count), count):
            text = make_queue(version, count, kinds)
            seconds = sorted(measure(text, count) for _ in range(3))[1]
            print(f"Slurm {version}: {count:,} jobs of {kinds:,} kinds, {len(text) / 1e6:.0f} MB: {seconds:.2f} s")
            slowest = max(slowest, seconds)
    print(f"Each is the median of three. The target is {TARGET_SECONDS:g} s.")
    return slowest >= TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
