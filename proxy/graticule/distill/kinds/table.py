"""Tables: the header, the first and last rows, and rows with a value that is rare in its column."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from graticule.distill.alarms import is_error, template
from graticule.distill.page import Page, Span

_SEPARATORS = [re.compile(separator) for separator in (r"\t", r"\|", r",", r";", r" {2,}")]
_RULE = re.compile(r"[\s|+:=-]*")
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d+)?")


def _separator(page: Page) -> re.Pattern[str] | None:
    rows = [line.strip() for line in page.sample if not _RULE.fullmatch(line)]
    if (
        len(rows) < 5
        or template(rows[0]) == template(rows[1])
        or sum(map(str.isdigit, rows[0])) > len(rows[0]) / 8
    ):
        return None
    for separator in _SEPARATORS:
        widths = [len(separator.split(row)) for row in rows]
        if widths[0] > 1 and widths.count(widths[0]) >= 0.85 * len(rows):
            return separator
    return None


def matches(page: Page) -> bool:
    return _separator(page) is not None


def spans(page: Page) -> Iterator[Span]:
    separator = _separator(page) or _SEPARATORS[0]
    filled = [index for index, line in enumerate(page.lines) if not _RULE.fullmatch(line)]
    yield from (Span(index, index + 1, 0.8, lead=True) for index in filled[:1])
    rows = [[cell.strip() for cell in separator.split(page.lines[index].strip())] for index in filled[1:]]
    for index, salience in zip(filled[1:], row_salience(rows), strict=True):
        yield Span(index, index + 1, salience)


def row_salience(rows: Sequence[Sequence[str]]) -> list[float]:
    odd: set[int] = set()
    for column in range(min(64, max(map(len, rows), default=0)) if len(rows) >= 8 else 0):
        odd.update(_outliers([row[column] if column < len(row) else "" for row in rows]))
    # A word that most rows share is a category, however alarming it sounds.
    errors = {index for index, row in enumerate(rows) if is_error(" ".join(row))}
    errors = errors if len(errors) <= max(3, len(rows) // 4) else set()
    edges = (0, 1, len(rows) - 1)
    return [0.9 if i in errors else 0.8 if i in odd else 0.5 if i in edges else 0.4 for i in range(len(rows))]


def _outliers(cells: list[str]) -> list[int]:
    few = max(1, len(cells) // 20)
    counts = Counter(cells)
    if sum(n for n in counts.values() if n > few) >= 0.9 * len(cells):
        return [index for index, cell in enumerate(cells) if counts[cell] <= few]
    if not all(_NUMBER.fullmatch(cell) for cell in cells):
        return []
    numbers = [float(cell) for cell in cells]
    middle = median(numbers)
    spread = median(abs(number - middle) for number in numbers)
    far = [index for index, number in enumerate(numbers) if abs(number - middle) > 8 * spread]
    return far if len(far) <= few else []
