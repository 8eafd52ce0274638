"""Reads files of JSON or JSON Lines, compressed or not: request bodies, message lists and the records of logs."""

from __future__ import annotations

import gzip
import io
import json
import re
import sqlite3
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from graticule.wire import dialect_of
from graticule.wire.document import Refusal, encode
from graticule.wire.request import Json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 512 * 1024 * 1024
_MODEL = "unknown"
_NAME = re.compile(r"[^.].*\.(?:json|jsonl|ndjson)(?:\.gz|\.zst)?|opencode.*\.db", re.IGNORECASE)
_PACKED: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"\x28\xb5\x2f\xfd": zstd.open}
_BLANK = " \t\r\n\ufeff\x1a"
_SPACE = re.compile(r"[\s\ufeff\x1a]*")


class UnreadableFile(Exception):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")


class NoConversation(UnreadableFile):
    """The file is sound, but holds something else."""


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            found = (p for p in path.rglob("*") if _NAME.fullmatch(p.name) and p.is_file())
            yield from sorted(found)
        else:
            yield path


def read_bodies(path: Path) -> list[tuple[str, bytes]]:
    """Each request in the file, with the name of its dialect."""
    with explained(path):
        values = list(_values(_whole(path)))
        if not values:
            raise NoConversation(path, "the file is empty")
        return [(dialect_of(body), encode({"model": _MODEL, **body})) for body in _bodies(values, path)]


def read_records(path: Path) -> Iterator[Json | None]:
    """The objects in a log, and None for each line that is not one. JSON Lines are read a line at a time."""
    with _opened(path) as file:
        lines = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "replace")
        texts = filter(None, (line.strip(_BLANK) for line in iter(lambda: lines.readline(MAX_BYTES), "")))
        first = next(texts, "")
        if first != "{" and not first.startswith("["):
            yield from map(_record, chain([first], texts))
            return
    for value in _values(_whole(path)):
        for item in value if isinstance(value, list) else [value]:
            yield item if isinstance(item, dict) else None


def _record(line: str) -> Json | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong in reading a file into `UnreadableFile`."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise UnreadableFile(
            path, f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        ) from None
    except UnicodeDecodeError as error:
        raise UnreadableFile(
            path, f"byte {error.start} is not {error.encoding}; save the file as UTF-8"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError) as error:
        kind = "zstd" if path.suffix == ".zst" else "gzip"
        raise UnreadableFile(path, f"the {kind} data is damaged: {error}") from None
    except OSError as error:
        raise UnreadableFile(path, f"cannot be read: {error.strerror}") from None
    except sqlite3.Error as error:
        raise UnreadableFile(path, f"cannot be read as opencode's database: {error}") from None
    except RecursionError:
        raise UnreadableFile(path, "nested too deeply") from None
    except Refusal as error:
        raise UnreadableFile(path, error.message) from None
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Decompressed, if it begins as gzip or zstd does."""
    with path.open("rb") if path.is_file() else io.BufferedReader(io.BytesIO(_piped(path))) as file:
        head = file.peek(4)
        unpack = next((unpack for magic, unpack in _PACKED.items() if head.startswith(magic)), nullcontext)
        with unpack(file) as unpacked:
            yield unpacked


def _piped(path: Path) -> bytes:
    return _drained(sys.stdin.buffer if str(path) == "-" else path)


@lru_cache(maxsize=1)
def _drained(pipe: Path | BinaryIO) -> bytes:
    """A pipe can be read once, and a file is read twice: for its kind, and for its contents."""
    with pipe.open("rb") if isinstance(pipe, Path) else pipe as file:
        return _limited(file)


def _limited(file: BinaryIO) -> bytes:
    if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise ValueError(f"larger than the limit of {MAX_BYTES >> 20} MB")
    return data


def _whole(path: Path) -> str:
    with _opened(path) as file:
        data = _limited(file)
    return data.decode(json.detect_encoding(data), "surrogatepass")


def _values(text: str) -> Iterator[Any]:
    """One JSON value after another, which covers a plain file and JSON Lines alike."""
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


def _bodies(values: list[Any], path: Path) -> Iterator[dict[str, Any]]:
    if values and all(isinstance(value, dict) and "role" in value for value in values):
        yield {"messages": values}
        return
    for value in values:
        if isinstance(value, list) and value:
            yield from _bodies(value, path)
        elif isinstance(value, dict) and value.keys() & {"messages", "input", "contents"}:
            yield value
        elif isinstance(value, dict) and isinstance(value.get("body"), dict):  # A line of a batch file.
            yield from _bodies([value["body"]], path)
        else:
            raise NoConversation(
                path,
                "expected a request body with `messages`, `input` or `contents`, "
                "a list of messages that each have a `role`, or, for `replay` and `advise`, an agent's log",
            )
