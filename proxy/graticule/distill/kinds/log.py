"""Logs, and terminal output in general: every distinct error stays, and repeats fold by template."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from graticule.distill.alarms import error_template, is_error, template
from graticule.distill.page import DECISIVE, Page, Span

_LEVEL = re.compile(
    r'(?:^|[\s\[])(?:INFO|DEBUG|TRACE|WARN|WARNING|ERROR)[\s:\]]|\b(?:level|severity)"?[=:] ?"?\w|^[IWEF]\d{4} '
)
_ROUTINE = re.compile(r"\b(?:INFO|DEBUG|TRACE)\b")
_WARNING = re.compile(r"\bwarn(?:ing)?\b|[a-z]Warning:", re.IGNORECASE)
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[T ]?|\d\d?:\d\d:\d\d(?:[.,]\d+)?|^\[ *\d+\.\d+\]")
_VARIANTS = 12
"""Errors of one template that count as distinct. Past that, they are one error with a varying id."""
_EXAMPLES = 2


def matches(page: Page) -> bool:
    return page.has_share(_LEVEL, 0.5)


def spans(page: Page) -> Iterator[Span]:
    return fold(page, range(len(page.lines)))


def fold(page: Page, indices: range | list[int]) -> Iterator[Span]:
    """The first line of each template speaks for the rest, which remain only for recall."""
    filled = [index for index in indices if page.lines[index].strip()]
    errors = {index for index in filled if is_error(page.lines[index])}
    templates = [(error_template if index in errors else template)(page.lines[index]) for index in filled]
    variants = [_CLOCK.sub("", page.lines[index]) for index in filled]
    totals = Counter(templates)
    distinct = Counter(shape for shape, _ in set(zip(templates, variants, strict=True)))
    seen: dict[str, set[str]] = {}
    for order, (index, shape, variant) in enumerate(zip(filled, templates, variants, strict=True)):
        line, total = page.lines[index], totals[shape]
        earlier = seen.setdefault(shape, set())
        first, new = not earlier, variant not in earlier
        earlier.add(variant)
        if index in errors and new and (distinct[shape] <= _VARIANTS or len(earlier) <= _EXAMPLES):
            salience = 0.6 if _ROUTINE.search(line) else DECISIVE if total < 3 else 0.9 if first else 0.8
        elif order >= len(filled) - 2:
            salience = 0.55
        elif not first:
            yield Span(index, index + 1, 0.25 if total < 4 else 0.1 * new, repeats=total)
            continue
        else:
            salience = 0.5 if _WARNING.search(line[:200]) else 0.4 if order < 2 or total > 9 else 0.3
        many = f"at least {total}" if page.seams else total
        counted = f"{line}  (first of {many} similar lines)" if first and total > 3 else None
        yield Span(index, index + 1, salience, counted)
