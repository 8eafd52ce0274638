"""What agents put around a command's output: JSON, tags, preambles and the line with its exit code."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from graticule.core.marks import TAG

_WRAPPER = re.compile(
    r"<(?:returncode|exit_code)>-?\d+</\w+>|</?(?:output|stdout|stderr|result|observation)(?:_\w+)?>"
    r"|(?:observation|(?:new |current )?terminal (?:output|screen)):",
    re.IGNORECASE,
)
_EXIT = re.compile(
    r"\W{0,3}(?:(?:error: |the )?command )?(?:exit(?:ed with)?|(?:failed|finished|completed) "
    r"with exit|return)[ _](?:code|status):? (-?\d{1,9})\W{0,3}",
    re.IGNORECASE,
)
_TAGGED_EXIT = re.compile(r"(?:<\w+>[^<]*</\w+>|<\w+>)*<(?:returncode|exit_code)>(-?\d{1,9})<")
_PREAMBLE_EXIT = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,9})")
_PREAMBLE = re.compile(
    r"(?:Chunk ID|Wall time|Original token count|Exit code):? .*|Process exited .*|Script completed|Output:"
)
_SCRIPT = re.compile(r"Script completed\nWall time.*\nOutput:\s*(?=\{)")
_STREAMS = ("output", "stdout", "stderr", "content", "text", "result", "error")
_BOOKKEEPING = ("chunk_id", "wall_time_seconds", "original_token_count")
_EXIT_KEYS = ("exit_code", "exitCode", "returncode", "return_code")

REFUSALS = ("<tool_use_error>", "the user doesn't want", rf"\[{TAG}: not run:")
"""Patterns for how a client, or the proxy, begins the result of a call that it did not run."""


class Unwrapped(NamedTuple):
    text: str
    exit_code: int | None = None
    siblings: dict[str, Any] | None = None


def unwrapped(text: str, *, has_status: bool = True) -> Unwrapped:
    """Terminal output out of the one-line JSON object that some agents put it in."""
    if script := _SCRIPT.match(text):
        printed = unwrapped(text[script.end() :], has_status=has_status)
        return Unwrapped(text) if printed.siblings is None else printed
    value = parsed(text) if text.lstrip().startswith("{") and "\n" not in text.strip() else None
    if isinstance(value, dict):
        streams = [key for key in _STREAMS if type(value.get(key)) is str]
        holder = value["metadata"] if isinstance(value.get("metadata"), dict) else value
        keys = _EXIT_KEYS if has_status else ()
        code = next((holder.pop(key) for key in keys if type(holder.get(key)) is int), None)
        inner = "\n".join(filter(None, map(value.pop, streams)))
        if streams and (code is not None or ("\n" in inner and len(inner) > 0.7 * len(text))):
            rest = {k: v for k, v in value.items() if v not in (None, "", [], {}) and k not in _BOOKKEEPING}
            return Unwrapped(inner, code, rest)
    return Unwrapped(text)


def strip_wrappers(lines: list[str], *, has_status: bool) -> int | None:
    """Blanks the client's own lines, so that the others keep their numbers. Returns the exit code."""
    preamble = lines.index("Output:") + 1 if "Output:" in lines[:8] else 0
    code = _take_exit_code(lines, preamble) if has_status else None
    lines[:preamble] = ["" if _PREAMBLE.fullmatch(line) else line for line in lines[:preamble]]
    _blank_wrappers(lines)
    return code


def _blank_wrappers(lines: list[str]) -> None:
    for index in (*range(min(3, len(lines))), -1):
        if _WRAPPER.fullmatch(lines[index].strip()):
            lines[index] = ""
    lines[-1] = lines[-1].removesuffix("</output>")
    opened = None
    for index, line in enumerate(lines):
        if line == "<system-reminder>":
            opened = index
        elif line == "</system-reminder>" and opened is not None:
            lines[opened : index + 1], opened = [""] * (index + 1 - opened), None


def _take_exit_code(lines: list[str], preamble: int) -> int | None:
    """Only where a harness writes it: the same words anywhere else in a log are about something else."""
    tagged = (_TAGGED_EXIT.match(line[:200].strip()) for line in lines[:3] + lines[-2:])
    if stated := next(filter(None, (*tagged, *map(_PREAMBLE_EXIT.fullmatch, lines[:preamble]))), None):
        return int(stated[1])
    for edge in (range(len(lines))[:3], range(len(lines))[::-1][:3]):
        index = next((i for i in edge if lines[i].strip() and not _WRAPPER.fullmatch(lines[i].strip())), None)
        if index is not None and (stated := _EXIT.fullmatch(lines[index])):
            lines[index] = ""  # Captions give the status.
            return int(stated[1])
    return None


def parsed(text: str) -> Any:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        # Numbers keep their spelling: 1.50 is not to become 1.5.
        return json.loads(text, parse_float=Number)
    except (ValueError, RecursionError):
        return None


class Number(str):
    __slots__ = ()
