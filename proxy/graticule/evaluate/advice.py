"""From a replay at several budgets to one recommendation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graticule.core.policy import Budget
from graticule.evaluate.logs import AGENTS
from graticule.evaluate.methods import Subject
from graticule.evaluate.totals import Totals

Row = dict[str, Any]

BUDGETS: tuple[Budget, ...] = (16_000, 32_000, 48_000, 64_000, 80_000, "auto", 128_000, 160_000)
WORTHWHILE = 10
"""The least saving, in percent of the input bill, for which to recommend the proxy."""
MOST_STARVED = 5
"""How many more turns in a hundred may lack their evidence than did without the proxy."""
_TURNS_TO_RECOVER = 2
"""What a starved turn is taken to cost: one turn to notice, and one to read again."""
_TIE = 2
"""Points of the bill that a replay cannot tell apart."""


def advice(totals: Totals, subjects: Sequence[Subject], agent: str | None, flags: Sequence[str]) -> Row:
    """As JSON. `flags` go into the command."""
    rows = [totals.row(index, subject) for index, subject in enumerate(subjects)]
    starved = totals.recorded.percent("starved", "requests")
    best = choose(rows, starved)
    saving = round(100 - best["cost_percent"], 2) if best else 0.0
    dollars = totals.recorded["dollars"] - best["dollars"] if best and best["dollars"] else 0.0
    return {
        "budget": best and best["budget"],
        "auto": bool(best and best["auto"]),
        "worthwhile": saving >= WORTHWHILE,
        "saving_percent": saving,
        "saving_dollars": totals.dollars(dollars),
        "command": best and command(best, agent, flags),
        "conversations": totals.conversations,
        "requests": totals.requests,
        "paid": {**totals.paid(), "starved_turns_percent": starved},
        "fixed_prompt": _fixed_prompt(totals),
        "unused_tools": _unused_tools(totals),
        "unpriced": sorted(totals.unpriced),
        "results": rows,
    }


def choose(rows: Sequence[Row], starved_anyway: float) -> Row | None:
    """The cheapest once lost evidence is paid for. Of those about as cheap, the default, or else the largest."""

    def harm(row: Row) -> float:
        return float(max(0, row["starved_turns_percent"] - starved_anyway))

    def price(row: Row) -> float:
        return float(row["cost_percent"] * (1 + _TURNS_TO_RECOVER * harm(row) / 100))

    possible = [row for row in rows if not row["refused"]]
    safe = [row for row in possible if harm(row) <= MOST_STARVED]
    if not safe:
        return min(possible, key=harm, default=None)
    least = min(map(price, safe))
    return max(
        (row for row in safe if price(row) <= least + _TIE), key=lambda row: (row["auto"], row["budget"])
    )


def spelled(row: Row) -> str:
    """The budget, as `--budget` takes it."""
    budget: int = row["budget"]
    return "auto" if row["auto"] else f"{budget // 1000}k" if budget % 1000 == 0 else str(budget)


def command(row: Row, agent: str | None, flags: Sequence[str]) -> str:
    program = next((known.program for known in AGENTS if known.name == agent), "")
    options = " ".join([*flags, "--budget", spelled(row)])
    return f"graticule run {options} -- {program}" if program else f"graticule serve {options}"


def _fixed_prompt(totals: Totals) -> Row:
    recorded = totals.recorded
    return {
        "tokens": totals.paid()["fixed_tokens"],
        "cost_percent": recorded.percent(f"fixed_{totals.unit}", totals.unit),
        "dollars": totals.dollars(recorded["fixed_dollars"]),
    }


def _unused_tools(totals: Totals) -> Row | None:
    """None if no log has the tools' schemas."""
    if not totals.tool_sizes:
        return None
    sizes, recorded = totals.tool_sizes, totals.recorded
    unused = sorted(sizes.keys() - totals.called, key=lambda name: (-sizes[name], name))
    share = sum(totals.tool_costs[name] for name in unused) / (recorded["fixed_cost"] or 1)
    return {
        "names": unused,
        "offered": len(sizes),
        "tokens": sum(sizes[name] for name in unused),
        "cost_percent": round(share * _fixed_prompt(totals)["cost_percent"], 2),
        "dollars": totals.dollars(share * recorded["fixed_dollars"]),
    }
