"""Web pages: the title, the headings and the text, without markup, scripts or menus."""

from __future__ import annotations

import re
from contextlib import suppress
from html.parser import HTMLParser

from graticule.distill.kinds.log import is_error
from graticule.distill.page import Page, Span

_DOCUMENT = re.compile(r"<(?:!doctype html|html|body)\b", re.IGNORECASE)
_UNSEEN = {"script", "style", "svg", "noscript", "template"}
_CHROME = {"nav", "footer", "aside"}
_INLINE = {"a", "b", "i", "em", "strong", "span", "code", "small", "sup", "sub", "td", "th"}
_SALIENCE = {"title": 0.9, "h1": 0.8, "h2": 0.7, "h3": 0.6}


def matches(page: Page) -> bool:
    # A file that the agent opened is source to it: it will quote the markup to edit it.
    return not page.path and page.file_lines is None and bool(_DOCUMENT.search(page.text, 0, 2000))


def spans(page: Page) -> list[Span]:
    parser = _Text()
    with suppress(AssertionError):  # How the parser gives up on a malformed declaration.
        parser.feed(page.text)
        parser.close()
    parser.flush()
    return parser.spans


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.spans: list[Span] = []
        self._words: list[str] = []
        self._start = 0
        self._block = self._link = ""
        self._within: set[str] = set()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag not in _INLINE:
            self.flush()
            self._block = tag
            self._within.add(tag)
        elif tag == "a":
            self._link = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        if tag not in _INLINE:
            self.flush()
            self._block = ""
            self._within.discard(tag)
        elif tag == "a" and self._words and 1 < len(self._link) < 200:
            self._words.append(f" ({self._link})")
        elif tag in ("td", "th") and self._words:
            self._words.append(" | ")

    def handle_data(self, data: str) -> None:
        if not self._within & _UNSEEN:
            if not self._words:
                self._start = self.getpos()[0] - 1
            self._words.append(data)

    def flush(self) -> None:
        text, self._words = " ".join("".join(self._words).split()), []
        if text:
            usual = 0.1 if self._within & _CHROME else 0.65 if is_error(text) else 0.4
            self.spans.append(Span(self._start, self.getpos()[0], _SALIENCE.get(self._block, usual), text))
