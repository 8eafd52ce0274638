"""One panel for each experiment, with intervals. Needs the `plot` extra."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graticule.evaluate.diagnostic.results import ALL, Estimate, ResultRow
from graticule.evaluate.diagnostic.tables import TITLES


def plot(rows: Sequence[ResultRow], path: Path) -> None:
    shown = [
        row for row in rows if not row.variant and (row.experiment != "families" or row.condition == ALL)
    ]
    experiments = list(dict.fromkeys(row.experiment for row in shown))
    columns = min(2, len(experiments))
    lines = -(-len(experiments) // columns)
    figure = Figure(figsize=(5.5 * columns, 3.8 * lines), layout="constrained")
    colours = {
        arm: f"C{i}" for i, arm in enumerate(dict.fromkeys(r.arm for r in shown if r.condition.isdigit()))
    }
    for index, experiment in enumerate(experiments, 1):
        axes, own = (
            figure.add_subplot(lines, columns, index),
            [r for r in shown if r.experiment == experiment],
        )
        if own[0].condition.isdigit():
            _by_size(axes, own, colours)
        else:
            _by_arm(axes, own)
        axes.set_title(TITLES[experiment], loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=90)


def _by_arm(axes: Axes, rows: Sequence[ResultRow]) -> None:
    measures = (
        ("evidence", "0.6", [row.evidence for row in rows]),
        ("accuracy", "black", [row.accuracy for row in rows]),
        ("stuck", "C3", [row.stuck for row in rows]),
    )
    for offset, (label, colour, estimates) in enumerate(measures):
        values, errors = _percents(estimates)
        if values:
            places = [place + 0.2 * (offset - 0.5) for place in range(len(rows))]
            axes.errorbar(values, places, xerr=errors, fmt="o", color=colour, markersize=4, label=label)
    axes.set_yticks(range(len(rows)), [row.arm for row in rows])
    axes.set(xlim=(-3, 103), ylim=(len(rows) - 0.4, -0.6), xlabel="% of trials")
    _legend(axes)


def _by_size(axes: Axes, rows: Sequence[ResultRow], colours: dict[str, str]) -> None:
    sizes = list(dict.fromkeys(row.condition for row in rows))
    has_model = rows[0].accuracy is not None
    for offset, arm in enumerate(dict.fromkeys(row.arm for row in rows)):
        own = [row for row in rows if row.arm == arm]
        places = [place + 0.06 * offset for place in range(len(own))]
        values, errors = _percents([row.accuracy or row.evidence for row in own])
        axes.errorbar(places, values, errors, marker="o", color=colours[arm], elinewidth=0.8, label=arm)
        if has_model:
            axes.plot(places, _percents([row.evidence for row in own])[0], ":", color=colours[arm])
        for place, value, row in zip(places, values, own, strict=True):
            if row.overflows and row.overflows.value:
                axes.annotate(
                    "overflow", (place, value), (-4, 6), textcoords="offset points", ha="right", size=8
                )
    axes.set_xticks(range(len(sizes)), [f"{int(size):,}" for size in sizes])
    measure = "accuracy, % (dotted: evidence)" if has_model else "evidence present, %"
    axes.set(ylim=(-3, 103), xlabel="tokens of history", ylabel=measure)
    _legend(axes)


def _percents(estimates: Sequence[Estimate | None]) -> tuple[list[float], list[list[float]]]:
    known = [estimate for estimate in estimates if estimate]
    errors = [[100 * (e.value - e.low) for e in known], [100 * (e.high - e.value) for e in known]]
    return [100 * estimate.value for estimate in known], errors


def _legend(axes: Axes) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3, frameon=False, fontsize=9)
