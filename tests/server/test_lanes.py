"""Long replays take turns, hold up nothing else, and stop when nobody waits."""

import asyncio
import threading

from graticule.engine.folding import PACE
from graticule.server.lanes import Lanes


def test_cheap_work_passes_long_replays_and_those_stop_when_given_up():
    begun, go_on, finished = threading.Semaphore(0), threading.Event(), []

    def replay(name):
        PACE.get()(10**6)
        begun.release()
        go_on.wait(20)
        PACE.get()(10**6)
        finished.append(name)

    async def scene(lanes):
        running = asyncio.create_task(lanes.large(replay, "given up while it ran"))
        await asyncio.to_thread(begun.acquire)
        queued = [asyncio.create_task(lanes.large(replay, n)) for n in range(10)]
        assert await asyncio.gather(lanes.small(str, 1), lanes.large(str, 2)) == ["1", "2"]
        for task in (running, *queued[1:]):
            task.cancel()
        await asyncio.wait([running, *queued[1:]])
        go_on.set()
        await queued[0]

    asyncio.run(scene(lanes := Lanes()))
    lanes.close()
    assert finished == [0]
