"""Logs, and terminal output in general: every distinct error stays, and repeats fold by template."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from graticule.distill.page import DECISIVE, Page, Span

ERROR = re.compile(
    r"(?<![\w/.-])(?:error|ERROR|Error|ERR!|FATAL|[Ff]atal|CRITICAL|SEVERE|[Pp]anic(?:ked)?|FAIL(?:ED|URE)?"
    r"|[Ff]ailed|[Cc]annot|[Cc]ould not|[Uu]nable to|denied|refused|[Nn]ot found|No such|timed out|Killed"
    r"|Aborted|Segmentation fault|undefined reference)(?![\w/=-]|\.\w)"
    r"|[a-z](?:Error|Exception)(?::|$)|^E: |错误|失败|エラー|失敗|[Оо]шибка|Fehler"
)
_NO_ERROR = re.compile(
    r"(?<![\w.])(?:0|no) (?:errors?|failed)|(?:error|failed)\W{1,3}(?:0|null|none)\b", re.I
)
_ROUTINE = re.compile(r"\b(?:INFO|DEBUG|TRACE)\b")
_WARNING = re.compile(r"\bwarn(?:ing)?\b|[a-z]Warning:", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_-]{0,24}\d[\w.-]*|[#=█▉▊▋▌▍▎▏━─>. -]{6,}")
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[T ]?|\d\d?:\d\d:\d\d(?:[.,]\d+)?|^\[ *\d+\.\d+\]")
_VARIANTS = 6
"""Errors of one template that count as distinct. Past that, they are one error with a varying id."""


def matches(page: Page) -> bool:
    return True


def is_error(line: str) -> bool:
    line = line[:500]
    return bool(ERROR.search(line)) and not _NO_ERROR.search(line)


def template(line: str) -> str:
    return _VARIABLE.sub("#", line[:240])


def spans(page: Page) -> Iterator[Span]:
    return fold(page, range(len(page.lines)))


def fold(page: Page, indices: range | list[int]) -> Iterator[Span]:
    """The first line of each template speaks for the rest, which remain only for recall."""
    filled = [index for index in indices if page.lines[index].strip()]
    templates = [template(page.lines[index]) for index in filled]
    totals = Counter(templates)
    seen: dict[str, set[str]] = {}
    for order, (index, shape) in enumerate(zip(filled, templates, strict=True)):
        line, total = page.lines[index], totals[shape]
        first, error = shape not in seen, is_error(line)
        variants = seen.setdefault(shape, set())
        variant = _CLOCK.sub("", line)
        new = variant not in variants
        variants.add(variant)
        if error and new and len(variants) <= _VARIANTS:
            salience = 0.6 if _ROUTINE.search(line) else DECISIVE if total < 3 else 0.9 if first else 0.8
        elif order >= len(filled) - 2:
            salience = 0.55
        elif not first:
            yield Span(index, index + 1, 0.25 if total < 4 else 0.1 * new, repeats=total)
            continue
        else:
            salience = 0.5 if _WARNING.search(line[:200]) else 0.4 if order < 2 or total > 9 else 0.3
        counted = f"{line}  (first of {total} similar lines)" if first and total > 3 else None
        yield Span(index, index + 1, salience, counted)
