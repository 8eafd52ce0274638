"""What `replay` and `advise` print alike."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from graticule.cli.terminal import safe
from graticule.core.marks import counted
from graticule.evaluate.sources import Library, Source
from graticule.evaluate.totals import Totals
from graticule.settings.routes import Routes

CAVEAT = "A replay shows what the model could have seen, not what it would have done."
_STEPS, _STEPS_A_LINE = 100, 20


@contextmanager
def progress() -> Iterator[Callable[[float], None]]:
    """Takes the share that is done. A terminal gets a bar, and a file a few lines."""
    with click.progressbar(length=_STEPS, label="Replaying", file=sys.stderr, show_eta=False) as bar:
        shown = 0

        def show(share: float) -> None:
            nonlocal shown
            before, shown = shown, max(shown, int(share * _STEPS))
            bar.update(shown - before)
            if not sys.stderr.isatty() and shown // _STEPS_A_LINE > before // _STEPS_A_LINE:
                click.echo(f"{shown}%", err=True)

        yield show
        bar.update(_STEPS - shown)


def say_skipped(library: Library) -> None:
    for problem in library.problems:
        click.echo(f"Skipped {safe(problem)}", err=True)


def nothing_to_replay(library: Library, sources: Sequence[Source]) -> click.ClickException:
    cause = ": no log holds a reply of a model" if sources and not library.problems else ""
    return click.ClickException(safe("\n".join([f"there is nothing to replay{cause}", *library.notes])))


def notes(library: Library, totals: Totals, policies: Sequence[Routes]) -> list[str]:
    """What the figures leave out."""
    found, recorded = library.notes, totals.recorded
    if shrank := round(recorded["shrank"]):
        found.append(
            f"At {counted(shrank, 'request')} the reported prompt shrank, and the log does not say what left it. "
            "The agent is credited with the saving, and charged with no lost evidence."
        )
    if totals.unpriced and recorded["reported_requests"]:
        names = ", ".join(name or "an unnamed model" for name in sorted(totals.unpriced))
        found.append(
            f"No price is known for {names}: percentages are of tokens weighted for caching, and dollars leave it out."
        )
    if any(routes.route("").policy.takes_rounds for routes in policies):
        found.append(
            "A replay calls no model, so the extra calls that rules and the recall tool cause are not in it."
        )
    if any(routes.route("").policy.defer_tools.enabled for routes in policies):
        found.append("A replay cannot model `defer_tools`: the figures are with every tool's schema.")
    if any(routes.route("").policy.brief.enabled or routes.config.memory.summaries for routes in policies):
        found.append(
            "A replay calls no model, so it cannot model briefs: the figures are without them and their cost."
        )
    return found


def bill(paid: dict[str, Any], *, sampled: bool = False) -> str:
    amount = f"{paid['tokens']:,} tokens of input" + (
        f", {money(paid['dollars'])} at list prices" if paid["dollars"] else ""
    )
    own = (
        f", with {counted(paid['compactions'], 'compaction')} by the agent itself"
        if paid["compactions"]
        else ""
    )
    return f"Without a proxy, {'estimated from the sample' if sampled else 'as the logs report it'}: {amount}{own}."


def money(dollars: float) -> str:
    return f"${dollars:,.2f}"


def check_plot(path: Path | None) -> None:
    if path and not find_spec("matplotlib"):
        raise click.ClickException(
            "--plot needs matplotlib, which the `plot` extra installs: pip install '.[plot]'"
        )


def draw(results: list[dict[str, Any]], path: Path) -> None:
    from graticule.evaluate.plot import plot

    try:
        plot(results, path)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot write {path}: {error}") from None
