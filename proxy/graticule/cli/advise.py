"""`graticule advise`."""

from __future__ import annotations

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from textwrap import fill
from typing import Any

import click

from graticule import tokens
from graticule.cli import options, replaying
from graticule.cli.replaying import money
from graticule.cli.terminal import one_line, safe, say, say_json, table
from graticule.core.marks import counted
from graticule.core.policy import Budget
from graticule.evaluate.advice import BUDGETS, MOST_STARVED, Row, advice, spelled
from graticule.evaluate.logs import AGENTS
from graticule.evaluate.methods import NO_PROXY, Proxy, Subject
from graticule.evaluate.sampling import Sample, sample
from graticule.evaluate.sources import OWN_LOG, REQUESTS, Library, Source
from graticule.evaluate.totals import Totals
from graticule.server import echo
from graticule.settings.routes import Flags, Routes
from graticule.store.records import StoreError, Unavailable
from graticule.wire import dialects as new_dialects

_WIDTH, _TOOLS_NAMED = 100, 6


@click.command()
@click.argument("files", nargs=-1, type=options.PATH)
@click.option(
    "--budget",
    "budgets",
    multiple=True,
    type=options.BudgetType(),
    metavar="N",
    help="Repeatable; from 16k to 160k.",
)
@options.policy
@click.option(
    "--seconds",
    type=click.IntRange(0),
    default=45,
    metavar="N",
    help="How long to replay for; 45. With 0, to the end.",
)
@click.option("--plot", type=options.PATH, metavar="IMAGE", help="Draw the bill against lost evidence.")
@options.as_json
@options.config
@options.data_dir
def advise(
    files: tuple[Path, ...],
    budgets: tuple[Budget, ...],
    policy: str | None,
    seconds: int,
    plot: Path | None,
    as_json: bool,
    config: Path | None,
    data_dir: Path | None,
) -> None:
    """Say what it would save you, and which budget to use.

    It replays the logs of Claude Code, Codex, opencode, Gemini CLI, Copilot CLI and pi, and the proxy's
    own; or FILES, as `replay` does. It needs no key, and sends nothing.
    """
    replaying.check_plot(plot)
    routes, library = Routes(Flags(config, policy=policy)), Library(dialects := new_dialects(tokens.count))
    sources = library.named(files) if files else _found(library, routes, config, data_dir)
    places = _places(sources, at_home=not files)
    for place in places:
        noun = (
            "conversation" if place["agent"] == OWN_LOG else "file" if place["agent"] == REQUESTS else "log"
        )
        click.echo(
            safe(f"Reading {place['path']}: {place['agent']}, {counted(place['logs'], noun)}"), err=True
        )
    if not sources and not files and not library.problems:
        folders = "".join(f"\n  {agent.name}: {agent.folder()}" for agent in AGENTS)
        raise click.ClickException(
            safe(f"found no logs. Name their files or folder, if they are not in:{folders}")
        )

    subjects = [
        Subject(routes.route("").policy_name, size, routes, Proxy)
        for size in dict.fromkeys(budgets or BUDGETS)
    ]
    with replaying.progress() as show:
        found = sample(sources, library, subjects, dialects, seconds or math.inf, show)
    replaying.say_skipped(library)
    if not found.by_agent:
        raise replaying.nothing_to_replay(library, sources)

    flags = [
        shlex.join([flag, str(value)])
        for flag, value in (("--config", config), ("--policy", policy))
        if value
    ]
    agents = sorted(found.by_agent.items(), key=lambda item: -item[1].recorded["cost"])
    totals = Totals.of(len(subjects), ((own, 1) for _, own in agents))
    report = {
        **advice(totals, subjects, agents[0][0], flags),
        "agents": [{"agent": agent, **advice(own, subjects, agent, flags)} for agent, own in agents],
        "sources": places,
        "sampled": found.read < len(sources) or found.unfinished > 0,
        "skipped": library.problems,
        "notes": [*_sampling(found, len(sources)), *replaying.notes(library, totals, [routes])],
    }
    if as_json:
        say_json(report)
    else:
        _print(report)
    if plot:
        plain = {"method": NO_PROXY, "budget": 0, "cost_percent": 100, **report["paid"]}
        replaying.draw([*(row for row in report["results"] if not _is_hopeless(row)), plain], plot)
    if library.problems and files:
        raise SystemExit(1)


def _found(library: Library, routes: Routes, config: Path | None, data_dir: Path | None) -> list[Source]:
    sources = library.at_home()
    try:
        store = options.open_store(config, data_dir)
    except StoreError as error:
        # Someone who has never run the proxy has no log, but one who names a log expects it to be read.
        if data_dir or options.store_url():
            raise
        if isinstance(error, Unavailable):
            library.problems.append(str(error))
        return sources
    library.prefer_logged(store)
    place = Path("PostgreSQL") if options.store_url() else data_dir or routes.data_dir
    # The demo's conversation says nothing of what a user would save.
    return [*sources, *library.logged(store, place, ignored_model=echo.MODEL)]


def _places(sources: list[Source], *, at_home: bool) -> list[Row]:
    paths = defaultdict(list)
    for source in sources:
        paths[source.agent].append(source.path)
    folders = {agent.name: agent.folder() for agent in AGENTS} if at_home else {}
    return [
        {"agent": agent, "logs": len(own), "path": str(folders.get(agent) or _common(own))}
        for agent, own in paths.items()
    ]


def _common(paths: list[Path]) -> Path:
    candidates = (paths[0], *paths[0].parents)
    return next(
        (folder for folder in candidates if all(path.is_relative_to(folder) for path in paths)), Path()
    )


def _sampling(found: Sample, sources: int) -> Iterator[str]:
    if found.read < sources:
        yield f"Figures are estimates for {sources:,} logs, from a sample of {found.read:,}. `--seconds 0` reads all."
    if found.unfinished:
        yield (
            f"Time ran out within {counted(found.unfinished, 'log')}. A session saves most at its end, "
            "so the saving is probably larger. `--seconds 0` reads to the end."
        )


def _print(report: dict[str, Any]) -> None:
    agents = report["agents"]
    _say(
        f"Replayed {counted(report['conversations'], 'conversation')}, {counted(report['requests'], 'request')}."
    )
    if report["paid"]["requests"]:
        _say(replaying.bill(report["paid"], sampled=report["sampled"]))
    say(f"\n{_table(report)}\n")
    for note in _notes(report):
        _say(note)
    for own in agents:
        say(f"\n{own['agent']}, {counted(own['conversations'], 'conversation')}", "cyan")
        _say(_fixed_prompt(own), indent="  ")
        _recommend(own)
    if len(agents) > 1:
        say("\nWith one budget for all of them", "cyan")
        _recommend(report)


def _notes(report: dict[str, Any]) -> Iterator[str]:
    yield (
        "The bill is for input, with prompt caching. A turn lacks evidence when its reply used a name or a line "
        "from earlier in the session that the prompt no longer held."
    )
    if refusing := [spelled(row) for row in report["results"] if _is_hopeless(row)]:
        yield f"Left out, because most requests would be refused as too large: {', '.join(refusing)}."
    yield "The fixed prompt is the system prompt and tools, which the proxy never cuts."
    if any(own["unused_tools"] is None for own in report["agents"]):
        yield "Where a log does not list the tools, unused tools have no figure. The proxy's own log lists them."
    yield from report["notes"]
    yield replaying.CAVEAT


def _recommend(own: Row) -> None:
    _say(_verdict(own), indent="  ")
    if own["command"]:
        say(f"    {own['command']}", "green" if own["worthwhile"] else None)


def _say(text: str, indent: str = "") -> None:
    say(
        fill(
            text,
            _WIDTH,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


def _table(report: dict[str, Any]) -> str:
    paid, chosen = report["paid"], _chosen(report)
    rows = [(NO_PROXY, "100%", money(paid["dollars"] or 0), f"{paid['starved_turns_percent']:.1f}%", "")]
    for row in report["results"]:
        if not _is_hopeless(row):
            name = f"auto ({row['budget'] // 1000}k)" if row["auto"] else spelled(row)
            figures = (
                f"{row['cost_percent']:.0f}%",
                money(row["dollars"] or 0),
                f"{row['starved_turns_percent']:.1f}%",
            )
            rows.append((name, *figures, "← recommended" if row is chosen else _drawback(row)))
    lines = [("budget", "bill", "dollars", "turns lacking evidence", ""), *rows]
    if paid["dollars"]:
        return table(lines, right=(1, 2, 3))
    return table([(*line[:2], *line[3:]) for line in lines], right=(1, 2))


def _is_hopeless(row: Row) -> bool:
    return bool(row["refused"] > row["requests"] / 2)


def _drawback(row: Row) -> str:
    if row["refused"]:
        return f"refuses {counted(row['refused'], 'request')}"
    return "costs more" if round(row["cost_percent"]) > 100 else ""


def _chosen(own: Row) -> Row | None:
    return next((r for r in own["results"] if (r["budget"], r["auto"]) == (own["budget"], own["auto"])), None)


def _fixed_prompt(own: Row) -> str:
    fixed, unused = own["fixed_prompt"], own["unused_tools"]
    text = f"The fixed prompt is about {fixed['tokens']:,} tokens a request, and {_share(fixed)}. "
    if unused is None:
        return text
    if not unused["names"]:
        return f"{text}There are no unused tools."
    names = ", ".join(one_line(name, 40) for name in unused["names"][:_TOOLS_NAMED])
    more = ", …" if len(unused["names"]) > _TOOLS_NAMED else ""
    return (
        f"{text}Unused tools, {len(unused['names'])} of {unused['offered']}, are {unused['tokens']:,} tokens and "
        f"{_share(unused)}: {names}{more}. `defer_tools: true` in a policy lists them by name instead."
    )


def _share(part: Row) -> str:
    return f"{part['cost_percent']:.0f}% of the bill" + (
        f" ({money(part['dollars'])})" if part["dollars"] else ""
    )


def _verdict(own: Row) -> str:
    if (chosen := _chosen(own)) is None:
        return "No budget that was tried has room for the fixed prompt. Try a larger `--budget`."
    saving = f"{own['saving_percent']:.0f}% of the input bill"
    saving += f" ({money(own['saving_dollars'])})" if own["saving_dollars"] else ""
    if own["worthwhile"]:
        lacking, anyway = chosen["starved_turns_percent"], own["paid"]["starved_turns_percent"]
        warning = " That is much, and no budget tried does better." if lacking - anyway > MOST_STARVED else ""
        return (
            f"The proxy would have saved {saving}, with {lacking:.1f}% of turns lacking evidence "
            f"({anyway:.1f}% without it).{warning}"
        )
    amount = saving if own["saving_percent"] >= 1 else "nothing at any safe budget"
    return f"The proxy would save little: {amount}. As a limit on size alone:"
