"""Recognises credentials: by their own form, by the name that they are given, or by their place in a request.

Nearly all are long runs of a few kinds of character, which prose and code have few of. One quick pass finds the
runs, and only those meet the patterns.
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]
SHORTEST_RUN = 16
_LONGEST_RUN = 8192
"""A longer one is an attachment."""
_LONGEST_PATH = 400
"""Inside a longer run, such as encrypted reasoning, a key's prefix turns up by chance."""
_IN_RUN = f"{string.ascii_letters}{string.digits}_-+/.~".encode()
_RUN_SHAPE = bytes(ord("x") if byte in _IN_RUN else ord(" ") for byte in range(256))
# Spelled out, since `re` looks for a literal much faster than for a repeat.
_RUN = re.compile(b"x" * SHORTEST_RUN + b"x*")
_SHORT_ESCAPE, _LONG_ESCAPE = re.compile(rb"\\[nrt]"), re.compile(rb"\\u[0-9a-fA-F]{4}")

_FORMS = (
    rb"sk-(?=[\w-]{0,60}[A-Z0-9])[\w-]{20,}",  # OpenAI, Anthropic, OpenRouter, DeepSeek, LiteLLM
    rb"(?:gsk_|hf_|r8_|xai-|pplx-|npm_|whsec_)[A-Za-z0-9]{30,}",  # Groq, Hugging Face, Replicate and others
    rb"nvapi-[\w-]{40,}",
    rb"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    rb"pypi-AgE[\w-]{40,}",
    rb"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    rb"AIza[\w-]{35}(?![\w+/-])|ya29\.[\w-]{30,}|GOCSPX-[\w-]{20,}",
    rb"xox[abeprs]-\d[\w-]{15,}|xapp-\d[\w-]{15,}|(?<=hooks\.slack\.com/services/)T\w+/B\w+/\w{20,}",
    rb"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",  # Stripe
    rb"SG\.[\w-]{20,}\.[\w-]{40,}",  # SendGrid
    rb"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}",  # A signed JSON Web Token
)
_FORM = re.compile(rb"(?<![A-Za-z0-9])(?:%s)" % b"|".join(_FORMS))
_NAMED = re.compile(
    rb"""(?:
        (?: (?i: (?:api|access|account|secret|private|subscription)[_-]?key | secret | pass(?:word|wd|phrase)
            | (?<!page)(?<!page_)(?<!next)(?<!next_)token | authorization) | _KEY )
        [\\"']* [ ]* [:=] [ ]*
        | --(?:api-key|token|password)[ ]
        | \b[Bb]earer[ ]
        | (?i:authorization) [\\"':= ]+ (?i:basic|token)[ ]
    ) (?P<quote>[\\"']*) \Z""",
    re.VERBOSE,
)
_NAME_BYTES = 40
_DIGIT = re.compile(rb"\d")
_DIGITS_AMID_LETTERS = re.compile(rb"[A-Za-z]\d+(?=[A-Za-z])")
_IDENTIFIER = re.compile(rb"[A-Za-z_][\w.]*")
_PATH = re.compile(rb"[.~]*/[a-z.]+/|[\d.+-]+\Z")
# Passwords may be short and hold any character. One that starts like `$NAME` or `<name>` only stands for one.
_PASSWORDS = (
    re.compile(rb"""://[^\s:/@"'\\]{0,100}:(?![$<{%*\[])([^\s/@"'\\]{4,200})@[\w\[]"""),
    re.compile(rb"""PASS(?:WORD|WD)?=[\\"']*(?![$<{%*\[])(?=[^\s"'\\]{0,100}\d)([^\s"'\\,;()]{6,200})"""),
)
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(.{0,16000}?)(?:-----|\Z)", re.S
)
_KEY_LINE = re.compile(rb"[A-Za-z0-9+/]{40,}|[A-Za-z0-9+/]{4,}(?=={0,2}\s*\Z)")

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:authorization|auth|token|secret|password|cookie|credentials|(?:api|access|secret|subscription)[_-]?key)$",
    re.IGNORECASE,
)
_NOT_SETTINGS = {"messages", "input", "output", "choices", "parameters", "input_schema", "schema"}


def unescaped(text: bytes) -> bytes:
    """With blanks for the escapes of JSON that is held in text, so that the `n` of `\\n` joins no run."""
    return _LONG_ESCAPE.sub(b" " * 6, _SHORT_ESCAPE.sub(b"  ", text)) if b"\\" in text else text


def runs_in(text: bytes) -> list[Span]:
    spans = (run.span() for run in _RUN.finditer(text.translate(_RUN_SHAPE)))
    return [(start, end) for start, end in spans if end - start <= _LONGEST_RUN]


def recognised(text: bytes, runs: list[Span]) -> Iterator[Span]:
    """Where the credentials are. These may overlap."""
    for start, end in runs:
        for found in _FORM.finditer(text, start, end):
            if found.start() == start or end - start <= _LONGEST_PATH:
                yield found.span()
        if _DIGIT.search(text, start, end) and _is_named(text, start, end):
            yield start, start + len(text[start:end].rstrip(b"."))
    for pattern in _PASSWORDS:
        for found in pattern.finditer(text):
            yield found.span(1)
    for key in _PRIVATE_KEY.finditer(text):
        lines = [line.span() for line in _KEY_LINE.finditer(text, *key.span(1))]
        # A short last line alone is just a word that follows the heading.
        if lines and lines[0][1] - lines[0][0] >= SHORTEST_RUN:
            yield from lines


def _is_named(text: bytes, start: int, end: int) -> bool:
    """Whether this run follows a name such as `api_key`, and is neither code nor a path."""
    if text[start - 1 : start] not in b" =:\"'":
        return False
    name, value = _NAMED.search(text, max(0, start - _NAME_BYTES), start), text[start:end]
    if not name or _PATH.match(value) or text[end : end + 1] == b"(":
        return False
    is_literal = name["quote"] or name[0].lower().endswith(b"bearer ")
    is_variable = not is_literal and _IDENTIFIER.fullmatch(value) and not value.isalnum()
    return not is_variable or len(_DIGITS_AMID_LETTERS.findall(value)) > 1


def in_fields(value: object) -> Iterator[tuple[str, str]]:
    """The names and values of a request's or a reply's secret fields, and of all headers that it asks to have sent."""
    if isinstance(value, list):
        for item in value:
            yield from in_fields(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str):
                if item and is_secret_name(name):
                    yield name, item
            elif isinstance(item, dict) and name.endswith("headers"):
                yield from ((header, text) for header, text in item.items() if text and isinstance(text, str))
            elif name not in _NOT_SETTINGS:
                yield from in_fields(item)


@lru_cache(maxsize=256)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_credible(key: str) -> bool:
    """Local servers take any word for a key, such as `ollama` or `not-needed`, and that word is no secret."""
    return len(key) >= 12 or (len(key) >= 8 and (key.startswith("sk-") or any(map(str.isdigit, key))))
