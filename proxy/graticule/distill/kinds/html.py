"""Web pages: the title, the headings and the text, without markup, scripts or menus."""

from __future__ import annotations

import re
from html import unescape

from graticule.distill.alarms import is_error
from graticule.distill.page import Page, Span

_DOCUMENT = re.compile(r"<(?:!doctype html|html|body)\b", re.IGNORECASE)
# The standard library's parser takes quadratic time on unclosed tags. This never looks past the next `<`.
_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<raw>script|style)\b.*?(?:</(?P=raw)\s*>|\Z)|<[!?][^<>]*+>"
    r"""|<(?P<closing>/?)(?P<tag>[a-z][\w:-]*+)(?P<attributes>(?:"[^"<]*+"|[^<>])*+)>|(?P<text><?[^<]*)""",
    re.IGNORECASE | re.DOTALL,
)
_LINK = re.compile(r"""\bhref=["']?([^"'\s]+)""", re.IGNORECASE)
_UNSEEN = {"svg", "noscript", "template"}
_CHROME = {"nav", "footer", "aside"}
_INLINE = {"a", "b", "i", "em", "strong", "span", "code", "small", "sup", "sub", "td", "th"}
_SALIENCE = {"title": 0.9, "h1": 0.8, "h2": 0.7, "h3": 0.6}


def matches(page: Page) -> bool:
    # A file that the agent opened is source to it: it will quote the markup to edit it.
    return not page.path and page.file_lines is None and bool(_DOCUMENT.search(page.text, 0, 2000))


def spans(page: Page) -> list[Span]:
    text = _Text()
    for token in _TOKEN.finditer(page.text):
        if token["text"]:
            text.add(unescape(token["text"]))
        elif token["closing"]:
            text.close(token["tag"].lower())
        elif token["tag"]:
            text.open(token["tag"].lower(), token["attributes"])
        text.line += token[0].count("\n")
    text.flush()
    return text.spans


class _Text:
    def __init__(self) -> None:
        self.line = 0
        self.spans: list[Span] = []
        self._words: list[str] = []
        self._start = 0
        self._block = self._link = ""
        self._within: set[str] = set()

    def open(self, tag: str, attributes: str) -> None:
        if tag not in _INLINE:
            self.flush()
            self._block = tag
            if not attributes.endswith("/"):
                self._within.add(tag)
        elif tag == "a":
            self._link = unescape(link[1]) if (link := _LINK.search(attributes)) else ""

    def close(self, tag: str) -> None:
        if tag not in _INLINE:
            self.flush()
            self._block = ""
            self._within.discard(tag)
        elif tag == "a" and self._words and 1 < len(self._link) < 200:
            self._words.append(f" ({self._link})")
        elif tag in ("td", "th") and self._words:
            self._words.append(" | ")

    def add(self, data: str) -> None:
        if not self._within & _UNSEEN:
            if not self._words:
                self._start = self.line
            self._words.append(data)

    def flush(self) -> None:
        text, self._words = " ".join("".join(self._words).split()), []
        if text:
            usual = 0.1 if self._within & _CHROME else 0.65 if is_error(text) else 0.4
            self.spans.append(Span(self._start, self.line + 1, _SALIENCE.get(self._block, usual), text))
