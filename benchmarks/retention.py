"""What a sweep of a full store costs those who write meanwhile.

python -m benchmarks.retention REQUESTS KILOBYTES_EACH [URL of an empty PostgreSQL] [--counted]
"""

from __future__ import annotations

import argparse
import json
import random
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.settings.routes import Flags, Routes
from graticule.store.backends import Mode
from graticule.store.records import Transaction
from graticule.store.store import Store

SEED_REQUESTS, TURNS = 1000, 50
_COPIES = (
    """INSERT INTO requests (id, time, caller, conversation, record, manifest, model, action, shadow,
        tokens_before, tokens_after, cached_before, cached_after)
    SELECT id || '{n}', time + 100 * {n}, 'c{n}', conversation || '{n}', record, manifest, model, action, 0, 0, 0, 0, 0
    FROM requests WHERE seq <= {seed} ORDER BY seq""",
    "INSERT INTO blobs SELECT 'c{n}', key, data FROM blobs WHERE caller = 'seed'",
    """INSERT INTO messages (caller, key, role, conversation, time, text)
    SELECT 'c{n}', key, role, conversation, time, text FROM messages WHERE id <= 2 * {seed} AND caller = 'seed'""",
    "INSERT INTO refs SELECT 'c{n}', key, kind, holders, is_read FROM refs WHERE caller = 'seed'",
    "UPDATE counted SET seq = (SELECT max(seq) FROM requests)",
)


def transactions(caller: str, kilobytes: float) -> Iterator[Transaction]:
    """Of one conversation after another, in which each turn adds about so much to the store."""
    rng, rewriter = random.Random(caller), Rewriter()
    route, words = Routes(Flags(budget=1_000_000)).route("m"), [f"w{n:x}" for n in range(5000)]
    while True:
        messages = []
        for _ in range(TURNS):
            text = " ".join(rng.choices(words, k=max(2, int(95 * (kilobytes - 2.5)))))
            messages.append({"role": "user", "content": text})
            body = json.dumps({"model": "m", "messages": messages}).encode()
            yield rewriter(Job(rewriter.dialects["chat"].parse(body), route, caller)).transaction
            messages.append({"role": "assistant", "content": f"Step {rng.random()}."})


def fill(store: Store, requests: int, kilobytes: float, is_counted: bool) -> None:
    """The first thousand are real. The rest are their copies under other callers, which share nothing."""
    for number, transaction in zip(range(SEED_REQUESTS), transactions("seed", kilobytes), strict=False):
        transaction.record.time = number / 10
        store.save(transaction)
    if is_counted:
        store.expire(before=0, max_bytes=2**60)
    for n in range(1, requests // SEED_REQUESTS):
        with store.db(Mode.EXCLUSIVE) as db:
            for statement in _COPIES:
                db.execute(statement.format(n=n, seed=SEED_REQUESTS))


def measure(name: str, store: Store, sweep: Callable[[], int], arriving: Iterator[Transaction]) -> None:
    def timed() -> tuple[int, float]:
        started = time.thread_time()
        return sweep(), time.thread_time() - started

    peak, waits, saved = _peak_megabytes(), [], []
    with ThreadPoolExecutor(1) as thread:
        sweeping = thread.submit(timed)
        while not sweeping.done() or len(waits) < 2:
            transaction, started = next(arriving), time.perf_counter()
            store.save(transaction)
            waits.append(1000 * (time.perf_counter() - started))
            saved.append(transaction.record.id)
            time.sleep(0.1)
    (removed, cpu), lost = sweeping.result(), sum(not store.find(each) for each in saved)
    cuts = quantiles(waits, n=100, method="inclusive")
    print(
        f"{name}: removed {removed:,} in {cpu:.1f} s of CPU; peak memory +{_peak_megabytes() - peak:.0f} MB; "
        f"{len(waits)} writes, {lost} lost, median {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms, "
        f"longest {max(waits):.0f} ms",
        flush=True,
    )


def idle() -> int:
    """In place of a sweep, to show what the disk alone makes a write wait."""
    time.sleep(30)
    return 0


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", type=int)
    parser.add_argument("kilobytes", type=float)
    parser.add_argument("url", nargs="?")
    parser.add_argument("--counted", action="store_true", help="start as a store that has been swept before")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, closing(Store(Path(folder), options.url)) as store:
        fill(store, options.requests, options.kilobytes, options.counted)
        size, arriving = store.size(), transactions("live", 0)
        print(f"{options.requests:,} requests in {size / 1e6:,.0f} MB", flush=True)
        measure("no sweep", store, idle, arriving)
        if not options.counted:
            measure("first count", store, lambda: store.expire(before=0, max_bytes=2**60), arriving)
        before = options.requests / 1000
        measure("1% by age", store, lambda: store.expire(before=before, max_bytes=2**60), arriving)
        limit = int(store.size() * 0.999)
        measure("by size", store, lambda: store.expire(before=0, max_bytes=limit), arriving)


if __name__ == "__main__":
    main()
