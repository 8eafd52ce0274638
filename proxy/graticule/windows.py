"""Context windows of models: from the table that LiteLLM ships, from a relative in it, or from a local server."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import msgspec

from graticule.tokens import litellm_folder

_OUTPUT_ALLOWANCE = 4096
_LEAST_GUESS = 128_000
_GPT_WINDOWS = (400_000, 1_050_000)
"""OpenAI divides these into a limit for the input and one for the output, and the table lists the two."""
_NAME = re.compile(
    r"(claude|gpt|gemini|deepseek)((?:-[a-z]+)*?)-v?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)((?:-[a-z]+)*)"
)


@dataclass(frozen=True, slots=True)
class Window:
    tokens: int
    input_only: bool = False
    guessed_from: str | None = None
    """For a guess, the model that it follows, or nothing."""

    @property
    def is_guess(self) -> bool:
        return self.guessed_from is not None

    def usable(self, max_output: int | None) -> int:
        """What is left for the prompt. A client's generous `max_tokens` cannot take more than half."""
        if self.input_only:
            return self.tokens
        allowance = min(_OUTPUT_ALLOWANCE, self.tokens // 4) if max_output is None else max_output
        return self.tokens - min(allowance, self.tokens // 2)


class _Row(msgspec.Struct):
    max_input_tokens: int | float | str | None = None
    max_output_tokens: int | float | str | None = None


class _Release(NamedTuple):
    """`claude-opus-5-6` is version (5, 6) of the line ("opus",) of the family "claude"."""

    family: str
    line: tuple[str, ...]
    version: tuple[int, int]


@cache
def _table() -> dict[str, Window]:
    raw = (litellm_folder() / "model_prices_and_context_window_backup.json").read_bytes()
    windows = {}
    for name, row in msgspec.json.decode(raw, type=dict[str, _Row]).items():
        size, output = row.max_input_tokens, row.max_output_tokens
        if isinstance(size, int | float) and size > 0:
            divided = "gpt-" in name and isinstance(output, int) and size + output in _GPT_WINDOWS
            windows[name] = Window(int(size), input_only=divided or "gemini-" in name)
    return windows


def window_of(model: str) -> Window | None:
    return _table().get(model) or _table().get(model.rpartition("/")[2])


def guessed_window(model: str) -> Window:
    """That of the nearest relative in the table. Too low a guess is never found out, so there is a floor."""
    release = _release_of(model)
    relative = release and _nearest(release)
    if relative and _table()[relative].tokens > _LEAST_GUESS:
        return replace(_table()[relative], guessed_from=relative)
    return Window(_LEAST_GUESS, input_only=True, guessed_from="")


def _release_of(model: str) -> _Release | None:
    if (found := _NAME.search(model[-200:].lower())) is None:
        return None
    family, before, major, minor, after = found.groups()
    return _Release(family, tuple((before + after).split("-")[1:]), (int(major), int(minor or 0)))


@cache
def _releases() -> dict[str, _Release]:
    """Under their makers' own names. A reseller may serve a smaller window."""
    return {name: release for name in _table() if _NAME.fullmatch(name) and (release := _release_of(name))}


def _nearest(release: _Release) -> str | None:
    """Of the same line if there is one, the latest version that is no later, under its plainest name."""
    likeness = {
        name: (other.line == release.line, other.line[:1] == release.line[:1], other.version, -len(name))
        for name, other in _releases().items()
        if other.family == release.family and other.version <= release.version
    }
    return max(likeness, key=likeness.__getitem__, default=None)


def reported_window(models: dict[str, Any], model: str) -> int | None:
    """From a local server's answer to `GET /models`. One that serves a single model takes any name for it."""
    rows = (
        [row for row in models["data"] if isinstance(row, dict)]
        if isinstance(models.get("data"), list)
        else []
    )
    for row in rows if len(rows) == 1 else (row for row in rows if row.get("id") == model):
        facts = {**row, **row["meta"]} if isinstance(row.get("meta"), dict) else row
        for key in ("n_ctx", "max_model_len", "loaded_context_length", "context_length", "max_input_tokens"):
            if type(facts.get(key)) is int and facts[key] >= 256:
                return int(facts[key])
    return None
