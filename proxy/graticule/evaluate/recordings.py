"""Reads recorded conversations: request bodies or message lists, as JSON or JSON Lines, gzipped or not."""

from __future__ import annotations

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from graticule.wire import dialect_of
from graticule.wire.document import encode

MAX_BYTES = 512 * 1024 * 1024
_MODEL = "unknown"
_NAME = re.compile(r"[^.].*\.(?:json|jsonl|ndjson)(?:\.gz)?", re.IGNORECASE)
_SPACE = re.compile(r"[\s\ufeff\x1a]*")


class UnreadableFile(Exception):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            found = (p for p in path.rglob("*") if _NAME.fullmatch(p.name) and p.is_file())
            yield from sorted(found)
        else:
            yield path


def read_bodies(path: Path) -> list[tuple[str, bytes]]:
    """Each request in the file, with the name of its dialect."""
    try:
        values = list(_values(_text(path)))
        if not values:
            raise ValueError("the file is empty")
        return [(dialect_of(body), encode({"model": _MODEL, **body})) for body in _bodies(values)]
    except json.JSONDecodeError as error:
        raise UnreadableFile(
            path, f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        ) from None
    except UnicodeDecodeError as error:
        raise UnreadableFile(
            path, f"byte {error.start} is not {error.encoding}; save the file as UTF-8"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UnreadableFile(path, f"the gzip data is damaged: {error}") from None
    except OSError as error:
        raise UnreadableFile(path, f"cannot be read: {error.strerror}") from None
    except RecursionError:
        raise UnreadableFile(path, "nested too deeply") from None
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None


def _text(path: Path) -> str:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"larger than the limit of {MAX_BYTES >> 20} MB")
    return data.decode(json.detect_encoding(data), "surrogatepass")


def _values(text: str) -> Iterator[Any]:
    """One JSON value after another, which covers a plain file and JSON Lines alike."""
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


def _bodies(values: list[Any]) -> Iterator[dict[str, Any]]:
    if values and all(isinstance(value, dict) and "role" in value for value in values):
        yield {"messages": values}
        return
    for value in values:
        if isinstance(value, list) and value:
            yield from _bodies(value)
        elif isinstance(value, dict) and ("messages" in value or "input" in value):
            yield value
        elif isinstance(value, dict) and isinstance(value.get("body"), dict):  # A line of a batch file.
            yield from _bodies([value["body"]])
        else:
            raise ValueError(
                "expected a request body with `messages` or `input`, or a list of messages that each have a `role`"
            )
