"""Cost against starved turns, one line for each method. Needs the `plot` extra."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def plot(results: Sequence[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for index, method in enumerate(dict.fromkeys(row["method"] for row in results)):
        rows = [row for row in results if row["method"] == method]
        points = [(row["cost_percent"], row["starved_turns_percent"]) for row in rows]
        axes.plot(*zip(*points, strict=True), marker="osD"[index // 10 % 3], label=method.replace("$", r"\$"))
        if len(set(points)) > 1:
            for row, point in zip(rows, points, strict=True):
                axes.annotate(f"{row['budget'] / 1000:g}k", point, (5, 4), textcoords="offset points", size=8)
    axes.set(xlabel="cache-priced input cost, % of no proxy", ylabel="starved turns, %", xlim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=130)
