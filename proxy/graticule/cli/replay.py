"""`graticule replay`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from graticule import tokens
from graticule.cli import options, replaying
from graticule.cli.terminal import say, say_json, table
from graticule.core.marks import counted
from graticule.core.policy import Budget
from graticule.evaluate import methods
from graticule.evaluate.advice import spelled
from graticule.evaluate.methods import Subject
from graticule.evaluate.sampling import replayed
from graticule.evaluate.sources import OWN_LOG, REQUESTS, Library
from graticule.evaluate.totals import Totals
from graticule.settings.routes import Flags, Routes
from graticule.wire import dialects as new_dialects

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
    "--budget",
    "budgets",
    multiple=True,
    type=options.BudgetType(),
    metavar="N",
    help="Repeatable; auto for agents' logs, else 32k.",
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

    FILES, or folders of them, are logs of Claude Code, Codex, opencode, Gemini CLI, Copilot CLI or pi,
    or hold request bodies or message lists. With none, the logged requests are replayed. No model is called.
    """
    replaying.check_plot(plot)
    routes = [Routes(Flags(config, policy=reference)) for reference in policies or (None,)]
    library = Library(dialects := new_dialects(tokens.count))
    sources = library.named(files) if files else library.logged(options.open_store(config, data_dir), Path())
    # An agent's system prompt and tools alone may take more than the small budget.
    default: Budget = 32_000 if all(source.agent in (REQUESTS, OWN_LOG) for source in sources) else "auto"
    subjects = [
        s for budget in dict.fromkeys(budgets or [default]) for s in _subjects(budget, routes, ablate=ablate)
    ]

    totals, size, done = Totals.empty(len(subjects)), sum(source.size for source in sources) or 1, 0
    with replaying.progress() as show:
        for source in sources:
            for share in replayed(source, library, subjects, dialects, totals):
                show((done + share * source.size) / size)
            done += source.size
    replaying.say_skipped(library)
    if not totals.requests:
        raise replaying.nothing_to_replay(library, sources)

    results = [totals.row(index, subject) for index, subject in enumerate(subjects)]
    notes = replaying.notes(library, totals, routes)
    if as_json:
        found = {"conversations": totals.conversations, "skipped": library.problems, "notes": notes}
        say_json({**found, "paid": totals.paid(), "results": results})
    else:
        _print(results, totals, notes)
    if plot:
        replaying.draw(results, plot)
    if library.problems:
        raise SystemExit(1)


def _subjects(budget: Budget, policies: list[Routes], *, ablate: bool) -> Iterator[Subject]:
    yield Subject(methods.NO_PROXY, budget, policies[0], lambda _: methods.whole)
    yield Subject(methods.SLIDING_WINDOW, budget, policies[0], lambda _: methods.sliding_window)
    for routes in policies:
        route = routes.route("")
        yield Subject(route.policy_name, budget, routes, methods.Proxy)
        for name, policy in methods.ablations(route.policy) if ablate else ():
            yield Subject(f"{route.policy_name}, {name}", budget, routes, methods.Proxy, policy)


def _print(results: list[dict[str, Any]], totals: Totals, notes: list[str]) -> None:
    rows = [
        (r["method"], spelled(r), f"{r['over_budget']:,}", f"{r['refused']:,}",
         *(f"{r[key]:.1f}%" for key in _PERCENTS.values()))
        for r in results
    ]  # fmt: skip
    extent = f"{counted(totals.conversations, 'conversation')}, {counted(totals.requests, 'request')}"
    say(f"{extent}. Tokens and cost are against no proxy.")
    if totals.recorded["reported_requests"]:
        say(replaying.bill(totals.paid()))
    say("\n" + table([("method", "budget", "over", "refused", *_PERCENTS), *rows], right=range(1, 10)) + "\n")
    if any(row["refused"] for row in results):
        say(
            "A refused request does not fit its budget. It counts as starved, and as costing what it did without a proxy."
        )
    for note in notes:
        say(note)
    say(replaying.CAVEAT)
