"""`graticule replay`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from graticule import tokens
from graticule.cli import options
from graticule.cli.terminal import safe, say, say_json, table
from graticule.core.budget import AUTO_BUDGET
from graticule.core.policy import Budget
from graticule.evaluate import replay as replays
from graticule.evaluate.recordings import UnreadableFile, files_in, read_bodies
from graticule.settings.routes import Flags, Routes
from graticule.store.store import Store
from graticule.wire import dialects as new_dialects
from graticule.wire.document import Refusal
from graticule.wire.request import Request

_PERCENTS = {
    "tokens": "tokens_percent", "cost": "cost_percent", "cache breaks": "cache_breaks_percent",
    "starved turns": "starved_turns_percent", "names kept": "names_kept_percent",
    "lines kept": "lines_kept_percent",
}  # fmt: skip


@click.command()
@click.argument("files", nargs=-1, type=options.PATH)
@click.option(
    "--policy", "policies", multiple=True, metavar="NAME|PATH", help="Repeat it to compare several."
)
@click.option(
    "--budget", "budgets", multiple=True, type=options.BudgetType(), metavar="N", help="Repeatable; 32k."
)
@click.option("--ablate", is_flag=True, help="Also try each policy with each operator off in turn.")
@click.option("--plot", type=options.PATH, metavar="IMAGE", help="Draw cost against starved turns.")
@options.as_json
@options.config
@options.data_dir
def replay(
    files: tuple[Path, ...],
    policies: tuple[str, ...],
    budgets: tuple[Budget, ...],
    ablate: bool,
    plot: Path | None,
    as_json: bool,
    config: Path | None,
    data_dir: Path | None,
) -> None:
    """Compare policies on recorded conversations, beside no proxy and a sliding window.

    FILES, or folders of them, hold request bodies or message lists as JSON or JSON Lines, gzipped
    or not. With none, the logged requests are replayed. No model is called.
    """
    if plot and not find_spec("matplotlib"):
        raise click.ClickException("--plot needs matplotlib, which the `plot` extra installs")
    dialects, problems = new_dialects(tokens.count), list[str]()
    sizes = dict.fromkeys(AUTO_BUDGET if budget == "auto" else budget for budget in budgets or (32_000,))
    subjects = [s for size in sizes for s in _subjects(size, policies, config, dialects, ablate=ablate)]
    found = (
        _from_files(files, dialects, problems)
        if files
        else _from_log(options.open_store(config, data_dir), dialects)
    )
    recordings = list(found)
    for problem in problems:
        click.echo(f"Skipped {safe(problem)}", err=True)
    if not recordings:
        raise click.ClickException("there is nothing to replay")

    length = sum(map(replays.request_count, recordings))
    with click.progressbar(length=length, label="Replaying", file=sys.stderr, show_pos=True) as bar:
        for recording in recordings:
            for _ in replays.replay(recording, subjects, dialects):
                bar.update(1)
    results = [subject.summary() for subject in subjects]
    if as_json:
        say_json({"conversations": len(recordings), "skipped": problems, "results": results})
    else:
        _print(results, len(recordings), length)
    if plot:
        _draw(results, plot)
    if problems:
        raise SystemExit(1)


def _subjects(
    budget: int, policies: tuple[str, ...], config: Path | None, dialects: replays.Dialects, *, ablate: bool
) -> Iterator[replays.Subject]:
    yield replays.Subject("no proxy", budget, replays.no_proxy, Counter())
    yield replays.Subject("sliding window", budget, replays.sliding_window(budget), Counter())
    for reference in policies or (None,):
        route = Routes(Flags(config, policy=reference)).route("")
        variants = [(f"{route.policy_name}, {n}", p) for n, p in replays.ablations(route.policy) if ablate]
        for name, policy in [(route.policy_name, route.policy), *variants]:
            yield replays.Subject(name, budget, replays.through(policy, budget, dialects), Counter())


def _from_files(
    paths: tuple[Path, ...], dialects: replays.Dialects, problems: list[str]
) -> Iterator[Request]:
    for path in files_in(paths):
        try:
            yield from replays.longest([dialects[name].parse(body) for name, body in read_bodies(path)])
        except UnreadableFile as error:
            problems.append(str(error))
        except Refusal as error:
            problems.append(f"{path}: {error.message}")


def _from_log(store: Store, dialects: replays.Dialects) -> Iterator[Request]:
    """Newest first, so that each conversation is held once however often it was resent."""
    conversations: dict[str, list[Request]] = {}
    for _, record in reversed(store.records()):
        if not record.parent and (original := store.bodies(record.id)[0]):
            known = conversations.get(record.conversation, [])
            conversations[record.conversation] = replays.longest(
                [*known, dialects[record.dialect].parse(original)]
            )
    return (request for requests in conversations.values() for request in requests)


def _print(results: list[dict[str, Any]], conversations: int, requests: int) -> None:
    rows = [
        (r["method"], f"{r['budget']:,}", f"{r['over_budget']:,}", f"{r['refused']:,}",
         *(f"{r[key]:.1f}%" for key in _PERCENTS.values()))
        for r in results
    ]  # fmt: skip
    say(f"{conversations:,} conversations, {requests:,} requests. Tokens and cost are against no proxy.\n")
    say(table([("method", "budget", "over", "refused", *_PERCENTS), *rows], right=range(1, 10)))
    say("\nA replay shows what the model could have seen, not what it would have done.")


def _draw(results: list[dict[str, Any]], path: Path) -> None:
    from graticule.evaluate.plot import plot

    try:
        plot(results, path)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot write {path}: {error}") from None
