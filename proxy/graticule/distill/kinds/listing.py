"""Lists of files: shallow paths, and the first in each folder, come first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.distill.page import Page, Span

_PATH = re.compile(r"^[\s│├└─-]*[\w.@+~/-]*[A-Za-z][\w.@+~/-]*:?$|^[-dl][-rwxsStT]{9}[.@+]? ")
_GENERATED = re.compile(r"__pycache__|\.pyc$|node_modules|\.git/|\.o$| \.\.?$")


def matches(page: Page) -> bool:
    return not page.exit_code and page.has_share(_PATH, 0.8)


def spans(page: Page) -> Iterator[Span]:
    folders: set[str] = set()
    for index, line in enumerate(page.lines):
        if line.strip():
            folder = line.rpartition("/")[0]
            salience = 0.05 if _GENERATED.search(line[:300]) else 0.3 if folder in folders else 0.4
            folders.add(folder)
            yield Span(index, index + 1, salience - 0.005 * min(8, line.count("/")), lead=line.endswith(":"))
