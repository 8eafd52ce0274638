"""What logging a request costs: python -m benchmarks.store TRANSCRIPT.json.gz [URL of an empty PostgreSQL]"""

from __future__ import annotations

import gzip
import json
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.settings.routes import Flags, Routes
from graticule.store.store import Store

TURNS, SMALL_REQUESTS = 150, 2000


def measure(name: str, store: Store, histories: list[list[object]]) -> None:
    """The first history only warms up."""
    rewriter, route = Rewriter(store), Routes(Flags(budget=32_000)).route("gpt-4o")
    cpu = wall = size = 0.0
    for number, messages in enumerate(histories):
        request = rewriter.dialects["chat"].parse(
            json.dumps({"model": "gpt-4o", "messages": messages}).encode()
        )
        rewrite = rewriter(Job(request, route, "caller", True))
        cpu, wall = cpu - time.thread_time(), wall - time.perf_counter()
        store.save(rewrite.transaction)
        rewrite.record.status = 200
        store.finish(rewrite.record, {})
        cpu, wall = cpu + time.thread_time(), wall + time.perf_counter()
        if number == 0:
            cpu, wall, size = 0, 0, store.size()
    count = len(histories) - 1
    print(
        f"{name}: {1000 * cpu / count:.2f} ms of CPU, {1000 * wall / count:.2f} ms in all, "
        f"{(store.size() - size) / count / 1000:.1f} kB"
    )


def main(transcript: str, url: str | None = None) -> None:
    messages = json.loads(gzip.decompress(Path(transcript).read_bytes()))["messages"]
    ends = [end for end, message in enumerate(messages) if end and message["role"] == "assistant"]
    with TemporaryDirectory() as folder, closing(Store(Path(folder), url)) as store:
        measure("a long turn", store, [messages[:end] for end in ends[-TURNS - 1 :]])
        measure(
            "a small request",
            store,
            [[{"role": "user", "content": f"Hello {n}."}] for n in range(SMALL_REQUESTS)],
        )
        count, started = len(store.records()), time.perf_counter()
        store.expire(before=store.records()[TURNS // 2][1].time, max_bytes=2**60)
        print(f"a retention sweep over {count:,} requests: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
