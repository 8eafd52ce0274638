"""What Graticule costs in CPU and memory, beside a bare forwarder and any peers that are installed.

python benchmarks/overhead.py [TRANSCRIPTS...] [--peers .peers] [--soak SECONDS] [--plot IMAGE]

With no transcripts it generates its own input.
"""

import argparse
import asyncio
import statistics
import time
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path

from histories import body, generated, longest, request_ends, small
from subjects import client, cpu_of, installed, started

TURNS, SMALL, CHUNKS = 150, 1000, 500
STREAMS, CONVERSATIONS, COLD_RUNS = 500, 200, 5


def streamed(chunks, gap, n=0):
    return body(
        [{"role": "user", "content": f"Stream {chunks} chunks, {gap} ms apart, take {n}."}], stream=True
    )


async def costs(names, upstream, peers, messages):
    """The subjects take turns every few requests, so that a slow spell of the machine falls on all alike."""
    table, running = {name: {} for name in names}, {}
    async with AsyncExitStack() as stack:
        for name in names:
            subject = stack.enter_context(started(name, upstream, peers))
            post = await stack.enter_async_context(client(subject))
            await post(small(0))
            table[name]["start to first reply, s"] = time.monotonic() - subject.started
            table[name]["idle, MB"] = subject.megabytes()
            running[name] = subject, post

        async def mean(bodies, at_once):
            spent = dict.fromkeys(names, 0.0)
            for start in range(0, len(bodies), at_once):
                for name in names:
                    spent[name] += await cpu_of(*running[name], bodies[start : start + at_once])
            return {name: total / len(bodies) for name, total in spent.items()}

        first, *turns = [body(messages[:end]) for end in request_ends(messages)[-TURNS - 1 :]]
        await mean([small(-n) for n in range(1, 51)], 50)
        short = await mean([small(n) for n in range(1, SMALL + 1)], 50)
        streams = await mean([streamed(CHUNKS, 1, n) for n in range(4)], 1)
        await mean([first], 1)
        long = await mean(turns, 10)
    for name, figures in table.items():
        figures["small request, ms"], figures["streamed chunk, ms"] = short[name], streams[name] / CHUNKS
        figures["long turn, ms"] = long[name]
    return table


async def cold(subject, size):
    data = body(generated(size))
    async with client(subject) as post:
        await post(small(0))
        subject.forget_peak()
        idle = subject.megabytes("VmHWM")
        return await post(data), subject.megabytes("VmHWM") - idle


async def beside_a_cold_one(subject):
    data = body(generated(1_000_000))
    async with client(subject) as post:
        await post(small(0))
        large, waits = asyncio.create_task(post(data)), []
        while not large.done():
            waits.append(await post(small(len(waits) + 1)))
            await asyncio.sleep(0.02)
        await large
    return statistics.quantiles(waits, n=100, method="inclusive")[-1], len(waits)


async def soak(subject, seconds):
    """Streams all at once, then conversations in turn. Each ends at 110,000 tokens, and a new one takes its place."""
    seeds, samples = count(CONVERSATIONS), []
    async with client(subject) as post:
        await asyncio.gather(*(post(streamed(40, 100, n)) for n in range(STREAMS)))
        print(
            f"{STREAMS} streams at once: no errors, {subject.megabytes('VmHWM'):.0f} MB at most", flush=True
        )
        live = [[generated(110_000, n), n % 20 - 30] for n in range(CONVERSATIONS)]
        for messages, back in live:
            await post(body(messages[: 2 * back]))
        began = time.monotonic()
        while time.monotonic() - began < seconds:
            state = live[len(samples) % CONVERSATIONS]
            state[:] = (state[0], state[1] + 1) if state[1] < -1 else (generated(110_000, next(seeds)), -30)
            await post(body(state[0][: 2 * state[1]]))
            samples.append((time.monotonic() - began, subject.megabytes()))
    fifths = [
        max(mb for at, mb in samples if at >= seconds * n / 5 and (at < seconds * (n + 1) / 5 or n == 4))
        for n in range(5)
    ]
    print(f"{CONVERSATIONS} conversations, {len(samples):,} turns in {seconds} s: no errors")
    print(f"  MB at most in each fifth: {', '.join(f'{mb:.0f}' for mb in fifths)}")


def plot(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.6), layout="constrained")
    for axes, measure in zip(
        figure.subplots(1, 3, sharey=True), ("long turn", "small request", "streamed chunk"), strict=True
    ):
        values = [figures[f"{measure}, ms"] for figures in table.values()]
        bars = axes.barh(
            list(table), values, color=["#1f6feb" if name == "Graticule" else "#9aa4b1" for name in table]
        )
        axes.bar_label(bars, [f"{value:.3g}" for value in values], padding=3)
        axes.set(title=f"{measure}, ms of CPU", xlim=(0, 1.25 * max(values)), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("transcripts", nargs="*", type=Path)
    parser.add_argument("--peers", type=Path, default=Path(".peers"))
    parser.add_argument("--soak", type=int, default=600, metavar="SECONDS")
    parser.add_argument("--plot", type=Path, metavar="IMAGE")
    parser.add_argument("--only", choices=["cpu", "cold", "soak"], action="append")
    options = parser.parse_args()
    parts = options.only or ["cpu", "cold", "soak"]
    with started("upstream") as upstream:
        if "cpu" in parts:
            messages = longest(options.transcripts) if options.transcripts else generated(135_000)
            names = ("bare forwarder", "Graticule", *installed(options.peers))
            table = await costs(names, upstream, options.peers, messages)
            for name, figures in table.items():
                print(
                    f"{name}: {'; '.join(f'{key} {value:.3g}' for key, value in figures.items())}", flush=True
                )
            if options.plot:
                plot(table, options.plot)
        if "cold" in parts:
            runs = {size: [] for size in (100_000, 1_000_000)}
            for size in [*runs] * COLD_RUNS:
                with started("Graticule", upstream) as subject:
                    runs[size].append(await cold(subject, size))
            for size, figures in runs.items():
                seconds, megabytes = map(statistics.median, zip(*figures, strict=True))
                print(f"a cold history of {size:,} tokens: {seconds:.2f} s, {megabytes:.1f} MB", flush=True)
            with started("Graticule", upstream) as subject:
                p99, sent = await beside_a_cold_one(subject)
            print(f"{sent} small requests beside the larger: p99 {1000 * p99:.0f} ms", flush=True)
        if "soak" in parts:
            with started("Graticule", upstream) as subject:
                await soak(subject, options.soak)


if __name__ == "__main__":
    asyncio.run(main())
