"""The rows as tables of text. A column that nothing fills is left out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from graticule.evaluate.diagnostic.results import Contrast, Estimate, ResultRow

TITLES = {
    "families": "Six families",
    "sizes": "One task at several sizes",
    "compaction": "Archival against destructive compaction",
    "loop": "Closed loop",
}
_CONDITIONS = {"families": "family", "sizes": "history", "compaction": "history", "loop": "task"}


def _percent(estimate: Estimate | None) -> str:
    return f"{estimate.value:.0%} ({100 * estimate.low:.0f}–{100 * estimate.high:.0f})" if estimate else ""


def _number(estimate: Estimate | None, form: str = ".1f") -> str:
    return f"{estimate.value:{form}} ({estimate.low:{form}}–{estimate.high:{form}})" if estimate else ""


def _paired(contrast: Contrast | None) -> str:
    return f"+{contrast.better} −{contrast.worse} p={contrast.p:.2g}" if contrast else ""


_COLUMNS: dict[str, Callable[[ResultRow], str]] = {
    "n": lambda row: str(row.trials),
    "evidence": lambda row: _percent(row.evidence),
    "accuracy": lambda row: _percent(row.accuracy),
    "violations": lambda row: _percent(row.violations),
    "overflowed": lambda row: _percent(row.overflows) if row.overflows and row.overflows.value else "",
    "stuck": lambda row: _percent(row.stuck),
    "steps": lambda row: _number(row.steps),
    "files read": lambda row: _number(row.files),
    "re-reads": lambda row: _number(row.rereads, ".2f"),
    "collections": lambda row: _number(row.collections) if row.experiment == "compaction" else "",
    "briefs": lambda row: _number(row.briefs),
    "tokens": lambda row: _number(row.tokens, ",.0f"),
    "against pipeline": lambda row: _paired(row.against_pipeline),
}


def tables(rows: Sequence[ResultRow]) -> Iterator[tuple[str, list[list[str]]]]:
    """Each experiment's title and cells. Of the variants, only a rule's depth and length are shown."""
    for experiment, title in TITLES.items():
        own = [row for row in rows if row.experiment == experiment]
        if whole := [row for row in own if not row.variant]:
            yield title, _cells(_CONDITIONS[experiment], whole)
        if rules := [row for row in own if row.variant and row.condition == "displacement"]:
            yield "Displacement by depth and length", _cells("variant", sorted(rules, key=_is_length))


def _is_length(row: ResultRow) -> bool:
    return "length" in (row.variant or "")


def _cells(heading: str, rows: Sequence[ResultRow]) -> list[list[str]]:
    columns = {name: cell for name, cell in _COLUMNS.items() if any(map(cell, rows))}
    body = [
        [row.variant or row.condition, row.arm, *(cell(row) for cell in columns.values())] for row in rows
    ]
    return [[heading, "arm", *columns], *body]
