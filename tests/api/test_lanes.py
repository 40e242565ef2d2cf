import asyncio
import threading

from nodemanager.api.lanes import LISTS, Lanes
from nodemanager.fleet.events import Refusal


def test_a_full_lane_refuses_work_until_it_has_drained():
    lanes, freed = Lanes(), threading.Event()

    async def overfill():
        calls = [asyncio.create_task(lanes.run(LISTS, freed.wait)) for _ in range(LISTS.most_waiting + 1)]
        await asyncio.wait(calls, timeout=30, return_when=asyncio.FIRST_EXCEPTION)
        freed.set()
        return await asyncio.gather(*calls, return_exceptions=True), await lanes.run(LISTS, freed.wait)

    (*served, refused), later = asyncio.run(overfill())
    lanes.close()
    assert served == [True] * LISTS.most_waiting
    assert refused.refusal is Refusal.UNAVAILABLE
    assert later is True
