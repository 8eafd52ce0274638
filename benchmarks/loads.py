"""What clients cost that do more than append: they fork, rewind, edit their history, time out or all start at once.

python benchmarks/loads.py [TRANSCRIPTS...] [--only LOAD]...

With no transcripts it generates its own input. CPU is the proxy's, and a warm turn is measured beside each load.
"""

import argparse
import asyncio
import json
import sqlite3
import statistics
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import aiohttp
from histories import body, generated, longest, request_ends, small
from subjects import client, cpu_of, started

WARM, EDITED, COLD, TRIES = 30, 60, 50, 6
CACHED_PRICE, WRITTEN_PRICE = 0.1, 1.25


@asynccontextmanager
async def fresh(upstream):
    with started("Graticule", upstream) as subject:
        async with client(subject) as post:
            await post(small(0))
            yield subject, post


async def warm_turn(subject, post, requests):
    """Sends them all. The first is cold, and is not counted."""
    await post(body(requests[0]))
    return await cpu_of(subject, post, map(body, requests[1:])) / (len(requests) - 1)


async def forks(upstream, requests):
    async with fresh(upstream) as (subject, post):
        warm, side = await warm_turn(subject, post, requests[-WARM - 2 : -1]), requests[-2]
        for n in range(8):
            side = [*side, *_exchange(f"Subtask, step {n}.")]
            await post(body(side))
        spent = await cpu_of(subject, post, [body(requests[-1])])
        print(f"a warm turn: {warm:.1f} ms\nthe parent's turn after a fork: {spent / warm:.1f} warm turns")
        for back in (3, 10, 30, len(requests) // 4, len(requests) // 2):
            spent = await cpu_of(subject, post, [body([*requests[-1 - back], *_exchange("Another way.")])])
            print(f"a rewind of {back} turns: {spent / warm:.1f} warm turns")


def _exchange(text):
    return [{"role": "assistant", "content": "Ready."}, {"role": "user", "content": text}]


def masked(messages, _):
    old = set([n for n, message in enumerate(messages) if message["role"] == "tool"][:-10])
    return [{**m, "content": "[Old result cleared]"} if n in old else m for n, m in enumerate(messages)]


def slid(messages, _):
    ends = request_ends(messages)
    return messages[: ends[0]] + messages[ends[-150:][0] :]


def clocked(messages, turn):
    first = next(n for n, message in enumerate(messages) if message["role"] == "user")
    text = f"It is 10:{turn // 60:02}:{turn % 60:02}.\n{messages[first]['content']}"
    return [*messages[:first], {"role": "user", "content": text}, *messages[first + 1 :]]


async def edits(upstream, requests, edit):
    """The first few are not counted, since a habit takes some requests to show."""
    bodies = [body(edit(each, turn)) for turn, each in enumerate(requests[-EDITED - 4 :])]
    async with fresh(upstream) as (subject, post):
        warm = await warm_turn(subject, post, requests[-WARM - 1 :])
    async with fresh(upstream) as (subject, post):
        await cpu_of(subject, post, bodies[:4])
        await _traffic(upstream)
        spent = [await cpu_of(subject, post, [data]) / warm for data in bodies[4:]]
        through, warnings = await _traffic(upstream), _warnings(subject)
    async with client(upstream) as post:
        await post(bodies[3])
        await _traffic(upstream)
        for data in bodies[4:]:
            await post(data)
    direct = await _traffic(upstream)
    print(
        f"{edit.__name__}: {statistics.mean(spent):.1f} warm turns, {max(spent):.1f} at most; "
        f"{through['uncached'] / direct['uncached']:.0%} of the uncached bytes "
        f"and {_bill(through) / _bill(direct):.0%} of the bill with no proxy; warnings: {warnings}"
    )


async def _traffic(upstream):
    async with aiohttp.request("GET", f"http://127.0.0.1:{upstream.port}/traffic") as reply:
        return await reply.json()


def _bill(traffic):
    return CACHED_PRICE * traffic["cached"] + WRITTEN_PRICE * traffic["uncached"]


def _warnings(subject):
    records = (json.loads(record) for (record,) in _query(subject, "SELECT record FROM requests"))
    events = (event for record in records for event in record["events"])
    return dict(Counter(e["reason"][:60] for e in events if (e["stage"], e["kind"]) == ("client", "warning")))


def _query(subject, query):
    with closing(sqlite3.connect(f"file:{subject.folder}/data/graticule.db?mode=ro", uri=True)) as db:
        return db.execute(query).fetchall()


async def crowd(upstream, _):
    """Small requests come at a steady rate, whether or not the last has been answered."""
    bodies = [body(generated(100_000, seed)) for seed in range(COLD)]
    async with fresh(upstream) as (subject, post):
        cold, smalls = asyncio.gather(*map(post, bodies)), []
        while not cold.done():
            smalls.append(asyncio.create_task(post(small(len(smalls) + 1))))
            await asyncio.sleep(0.1)
        waits, last = await asyncio.gather(*smalls), max(await cold)
        cuts = statistics.quantiles(waits, n=100, method="inclusive")
        print(
            f"{len(waits)} small requests behind {COLD} cold conversations, which took {last:.0f} s: "
            f"median {1000 * cuts[49]:.0f} ms, p99 {1000 * cuts[98]:.0f} ms, {subject.megabytes('VmHWM'):.0f} MB"
        )


async def retries(upstream, requests):
    data = body(requests[-1])

    async def give_up(post, seconds):
        with suppress(TimeoutError):
            await asyncio.wait_for(post(data), seconds)

    async def settled(subject):
        while True:
            before = subject.cpu()
            await asyncio.sleep(0.5)
            if subject.cpu() - before < 0.01:
                return subject.cpu()

    async with fresh(upstream) as (subject, post):
        before, seconds = subject.cpu(), await post(data)
        once = await settled(subject) - before
    print(f"a cold request: {once:.2f} s")
    for name, timeouts, together in (
        ("five time-outs and a sixth try", TRIES - 1, 1),
        ("six at once", 0, TRIES),
        ("one that is given up after a tenth of its time", 1, 0),
    ):
        async with fresh(upstream) as (subject, post):
            before = subject.cpu()
            for _ in range(timeouts):
                await give_up(post, seconds / 10)
            await asyncio.gather(*(post(data) for _ in range(together)))
            print(f"{name}: {(await settled(subject) - before) / once:.2f} times that")


async def cold(upstream, _):
    data, spent = body(generated(100_000)), []
    for _ in range(3):
        async with fresh(upstream) as (subject, post):
            spent.append(await cpu_of(subject, post, [data]))
    print(f"a cold history of 100,000 tokens: {statistics.median(spent):.0f} ms")


async def alternating(upstream, _):
    tool = {"type": "function", "function": {"name": "deploy", "description": "Deploys it. " * 400}}
    async with fresh(upstream) as (subject, post):
        messages = [{"role": "user", "content": "Count."}]
        for turn in range(1, 1001):
            await post(body(messages, **({"tools": [tool]} if turn % 2 else {})))
            messages += _exchange(f"Next, {turn}.")
            if turn % 250 == 0:
                ((journal,),) = _query(subject, "SELECT sum(length(entry)) FROM journal")
                ((store,),) = _query(subject, "SELECT page_count * 4096 FROM pragma_page_count()")
                print(
                    f"{turn} turns with alternating tools: journal {journal / 1e6:.2f} MB of {store / 1e6:.1f}"
                )


async def parallel(upstream, _):
    for count in (250, 500, 1000):
        opening, *steps = generated(1000 * count, count)[: 2 * count + 1]
        calls = [step["tool_calls"][0] for step in steps[::2]]
        results = [{**step, "content": step["content"][:400]} for step in steps[1::2]]
        data = body([opening, {"role": "assistant", "tool_calls": calls}, *results, *_exchange("Go on.")])
        async with fresh(upstream) as (subject, post):
            print(f"{len(calls):,} parallel calls: {await cpu_of(subject, post, [data]):.0f} ms")


LOADS = {
    "forks": forks,
    **{each.__name__: lambda *given, edit=each: edits(*given, edit) for each in (masked, slid, clocked)},
    **{each.__name__: each for each in (crowd, retries, cold, alternating, parallel)},
}


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("transcripts", nargs="*", type=Path)
    parser.add_argument("--only", choices=LOADS, action="append")
    options = parser.parse_args()
    messages = longest(options.transcripts) if options.transcripts else generated(300_000)
    requests = [messages[:end] for end in request_ends(messages)]
    with started("upstream") as upstream:
        for name in options.only or LOADS:
            await LOADS[name](upstream, requests)


if __name__ == "__main__":
    asyncio.run(main())
