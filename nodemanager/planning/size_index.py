"""Finds a size that can hold a job without asking each in turn, as a batch may bring 10,000 jobs to 4,000 sizes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from nodemanager.model.disks import Disk
from nodemanager.model.requests import Job, Needs
from nodemanager.model.sizes import Size
from nodemanager.planning.disks import never_runs
from nodemanager.planning.feasibility import size_refusal


class SizeIndex:
    """Narrows down the sizes by their numbers. The last word on each is that of `never_runs`."""

    def __init__(self, sizes: Sequence[Size]) -> None:
        self._by_id = {size.id: size for size in sizes}
        # The largest come first, as they are the likeliest to hold the next job too.
        self._sizes = sorted(sizes, key=_amounts_of, reverse=True)
        self._amounts = np.array(list(map(_amounts_of, self._sizes)), dtype=np.int64).reshape(-1, 4).T.copy()
        self._suited: dict[tuple[str, bool, bool], NDArray[np.bool_]] = {}

    def first_misfit(self, jobs: Iterable[Job], disks: Mapping[str, Disk]) -> Job | None:
        """Return the first job that no size could ever run."""
        last: Size | None = None
        for job in jobs:
            if not (last and _holds(last, job.needs, disks)):
                last = next((size for size in self._likely(job.needs) if _holds(size, job.needs, disks)), None)
                if last is None:
                    return job
        return None

    def _likely(self, needs: Needs) -> Iterator[Size]:
        if needs.size:
            yield from filter(None, [self._by_id.get(needs.size)])
            return
        kind = needs.arch, needs.preemptible, needs.gpus > 0
        if kind not in self._suited:
            self._suited[kind] = np.array([_suits(size, *kind) for size in self._sizes], dtype=np.bool_)
        cores, ram, scratch, gpus = self._amounts
        fits = (cores >= needs.cores) & (ram >= needs.ram_bytes) & (scratch >= needs.most_scratch_bytes)
        for row in (fits & (gpus >= needs.gpus) & self._suited[kind]).nonzero()[0]:
            yield self._sizes[row]


def _amounts_of(size: Size) -> tuple[int, int, int, int]:
    return size.cores, size.ram_bytes, size.most_scratch_bytes, size.gpus


def _suits(size: Size, arch: str, may_use_spot: bool, has_gpus: bool) -> bool:
    return size.instance_type.arch == arch and (may_use_spot or not size.preemptible) and (has_gpus or not size.gpus)


def _holds(size: Size, needs: Needs, disks: Mapping[str, Disk]) -> bool:
    if size_refusal(needs, size):
        return False
    return not (needs.disks or size.imports) or never_runs(needs, (size,), disks) is None
