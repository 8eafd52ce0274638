"""Test runs: the failures and the tally stay; what passed goes first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.distill.kinds import traceback
from graticule.distill.page import DECISIVE, Page, Span

FAILURE, TALLY, FAILED_TALLY = DECISIVE + 0.1, DECISIVE + 0.2, DECISIVE + 0.3
"""Saliences, all above that of an error which a test merely logged."""
REASON = 0.9

_TALLY = re.compile(
    r"[= ]*\d+ (?:x?passed|x?failed|errors?|skipped)\b.* in [\d.]+ ?s|Ran \d+ tests? in|OK(?: \(.*\))?$"
    r"|FAILED \((?:failures|errors)=|\s*Tests?(?: Files| Suites)?:? +\d+ (?:passed|failed|skipped)"
    r"|test result: |FAIL\s+\S+\s+(?:[\d.]+s|\[\w+ failed\])$|\s*\d+ (?:passing|failing)\b"
    r"|.{0,12}Tests run: \d+|\d+ (?:examples?|tests?|runs), (?:\d+ assertions, )?\d+ failures?"
    r"|.{0,40}tests finished: \d+ passed|(?:(?:Passed|Failed)! +- )?Failed: +\d+, Passed: +\d+"
)
_COUNTS_FAILURES = re.compile(
    r"^FAIL|(?<![\w.])[1-9]\d* (?:failed|failing|failures?|errors?)\b|(?:Failures|Errors|Failed): +[1-9]"
)
_COUNTS_NOTHING = re.compile(r"\b0 passed")
_PACKAGE_PASSED = re.compile(r"ok\s+\S+\s+(?:[\d.]+s|\(cached\))")
_FAILURE = re.compile(
    r"(?:FAILED|FAIL:?|ERROR:?) \S|\s*--- FAIL|\s*[✕✗×●] (?!Console)|not ok |test \S+ \.\.\. FAILED"
    r"|\S+::\S+ (?:FAILED|ERROR)|thread '.*' .*panicked|rspec \S+:\d+ |\s+Failed \S+ \["
    r"|\[ERROR\] +\w+[.>]\w+\S*(?::\d+| .*<<<)"
)
_DETAIL = re.compile(
    r"E {2,}\S|> {2,}\S|_{3,} .+ _{3,}$|\S+:\d+: \w+$"
    r"|\s*(?:[Ee]xpected|Received|Actual|got|left|right|Failure/Error):|\s+\w+_test\.go:\d+: "
)
_REASON = re.compile(r"E |\s+\w+_test\.go:|\s*Failure/Error:")
_PASS = re.compile(r"\bPASS(?:ED)?\b|\.\.\. ok$|^\s*[✓✔√] |^ok \d|^=== RUN|[.sx]{4,} *(?:\[ *\d+%\])?$")


def matches(page: Page) -> bool:
    filled = [line for line in page.lines[-60:] if line.strip()]
    return not page.path and any(_TALLY.match(line[:300]) or _PACKAGE_PASSED.match(line) for line in filled)


def failed(page: Page) -> bool:
    return any(_TALLY.match(line[:300]) and _COUNTS_FAILURES.search(line[:300]) for line in page.lines)


def spans(page: Page) -> Iterator[Span]:
    rest, explained, some_failed = [], False, failed(page)
    for index, whole in enumerate(page.lines):
        line = whole[:300]
        if _TALLY.match(line):
            yield Span(index, index + 1, _tally_salience(line, some_failed))
        elif _FAILURE.match(line):
            yield Span(index, index + 1, FAILURE)
        elif _DETAIL.match(line):
            yield Span(index, index + 1, REASON if _REASON.match(line) and not explained else 0.6)
        elif _PASS.search(line[-120:]) or _PACKAGE_PASSED.match(line):
            yield Span(index, index + 1, 0.1, repeats=4)
        else:
            rest.append(index)
        explained = line.startswith("E ")
    yield from traceback.around(page, rest)


def _tally_salience(line: str, some_failed: bool) -> float:
    """A run may have a tally for each suite, and one that passed must not speak for one that did not."""
    if _COUNTS_FAILURES.search(line):
        return FAILED_TALLY
    return 0.5 if some_failed or _COUNTS_NOTHING.search(line) else TALLY
