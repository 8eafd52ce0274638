"""Test runs: the failures and the tally stay; what passed goes first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.distill.kinds import traceback
from graticule.distill.page import DECISIVE, Page, Span

TALLY = re.compile(
    r"[= ]*\d+ (?:passed|failed|errors?|skipped)\b.* in [\d.]+ ?s|Ran \d+ tests? in|OK(?: \(.*\))?$"
    r"|FAILED \((?:failures|errors)=|\s*Tests?(?: Files| Suites)?:? +\d+ (?:passed|failed)|test result: "
    r"|(?:ok|FAIL)\s+\S+\s+[\d.]+s$|\s*\d+ (?:passing|failing)\b|.{0,12}Tests run: \d+"
    r"|\d+ (?:examples|tests), \d+ failures?|.{0,40}tests finished: \d+ passed"
)
_FAILURE = re.compile(
    r"(?:FAILED|FAIL:?|ERROR:?) \S|\s*--- FAIL|\s*[✕✗×●] |not ok |test \S+ \.\.\. FAILED|\S+::\S+ (?:FAILED|ERROR)"
)
_DETAIL = re.compile(r"E {2,}\S|> {2,}\S|_{3,} .+ _{3,}$|\S+:\d+: \w+$|\s*(?:Expected|Received|left|right):")
_PASS = re.compile(r"\bPASS(?:ED)?\b|\.\.\. ok$|^\s*[✓✔√] |^ok \d|^=== RUN|[.sx]{4,} *(?:\[ *\d+%\])?$")


def matches(page: Page) -> bool:
    filled = [line for line in page.lines[-60:] if line.strip()]
    return not page.path and any(TALLY.match(line[:300]) for line in filled)


def spans(page: Page) -> Iterator[Span]:
    rest, explained = [], False
    for index, whole in enumerate(page.lines):
        line = whole[:300]
        if TALLY.match(line):
            yield Span(index, index + 1, DECISIVE + 0.1)
        elif _FAILURE.match(line):
            yield Span(index, index + 1, DECISIVE)
        elif _DETAIL.match(line):
            yield Span(index, index + 1, 0.9 if line[0] == "E" and not explained else 0.6)
        elif _PASS.search(line[-120:]):
            yield Span(index, index + 1, 0.1, repeats=4)
        else:
            rest.append(index)
        explained = line.startswith("E ")
    yield from traceback.around(page, rest)
