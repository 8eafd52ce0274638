"""Tracebacks: the cause and the user's own frames stay; frames in libraries go first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.distill.kinds import log
from graticule.distill.page import DECISIVE, Page, Span

_PYTHON_FRAME = re.compile(r'\s+File "[^"]+", line \d+')
_FRAME = re.compile(rf"{_PYTHON_FRAME.pattern}|\s+(?:at|from) \S.*:\d+|\t\S+\.go:\d+")
_LIBRARY = re.compile(
    r"site-packages|dist-packages|/lib/python|<frozen|node_modules|node:|/usr/(?:local/)?(?:lib|go)"
    r"|\.cargo/|/rustc/|/gems/|/pkg/mod/|at (?:java|javax|jdk|sun|kotlin|scala|System|org\.junit"
    r"|org\.apache|org\.springframework)\."
)


def matches(page: Page) -> bool:
    return sum(1 for line in page.lines if _FRAME.match(line[:400])) >= 1 and not page.path


def spans(page: Page) -> Iterator[Span]:
    return around(page, list(range(len(page.lines))))


def around(page: Page, indices: list[int]) -> Iterator[Span]:
    """Read the frames among these lines, and the rest as a log."""
    lines, rest, wanted = page.lines, [], set(indices)
    seen: set[str] = set()
    resume = cause = -1
    for index in indices:
        line = lines[index]
        if index < resume:
            continue
        if _FRAME.match(line[:400]):
            resume = index + 1
            if _PYTHON_FRAME.match(line):
                while resume in wanted and resume < index + 4 and lines[resume].startswith("    "):
                    if _PYTHON_FRAME.match(lines[resume]):
                        break
                    resume += 1
                cause = resume
            yield Span(index, resume, 0.15 if line in seen or _LIBRARY.search(line) else 0.7)
            seen.add(line)
        elif index == cause and line[:1].isalpha():
            yield Span(index, index + 1, DECISIVE)
        else:
            rest.append(index)
    yield from log.fold(page, rest)
