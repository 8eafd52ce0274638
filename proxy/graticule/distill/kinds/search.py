"""Search hits: the first hit in every file comes before the second in any."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from graticule.distill.kinds import log
from graticule.distill.page import Page, Span

_HIT = re.compile(r"^([\w./~-]*[A-Za-z][\w./~-]*\.\w{1,8})([:-])(?:\d+[:-])?|^()\d+([:-])(?!\d\d[:-])")
_DIAGNOSTIC = re.compile(r":\d+(?:: | - )(?:fatal )?(?:error|warning)")


def matches(page: Page) -> bool:
    return page.has_share(_HIT, 0.6) and not page.has_share(_DIAGNOSTIC, 0.1) and not log.matches(page)


def spans(page: Page) -> Iterator[Span]:
    hits: Counter[str] = Counter()
    for index, line in enumerate(page.lines):
        found = _HIT.match(line[:300])
        if found and ":" in (found[2], found[4]):
            hits[found[1]] += 1
            yield Span(index, index + 1, 0.6 if hits[found[1]] == 1 else 0.4)
        elif line.strip("- "):
            yield Span(index, index + 1, 0.3)
