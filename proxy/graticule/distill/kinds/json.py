"""JSON: ids, errors and outliers stay, and a list of like objects becomes a table."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from graticule.clients.output import Number
from graticule.distill.kinds.table import row_salience
from graticule.distill.page import DECISIVE, Page, Span

_ID = re.compile(r"(?:^|[_. -])(?:id|uuid|key|name|status|state|number)s?$|[a-z]Ids?$")
_PROBLEM = re.compile(r"(?:^|[_.])(?i:errors?|exception|failures?|warnings?)(?:$|[.\[_A-Z])")
_LITERAL = re.compile(r"null|true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_NOTHING = ("null", "false", "0", '""', "[]", "{}")
_LINE = 160
_DEPTH = 12

Field = tuple[str, Any]


def matches(page: Page) -> bool:
    return isinstance(page.json, dict | list)


def spans(page: Page) -> Iterator[Span]:
    """The spans have no lines of their own: each names its place in the document instead."""
    if matches(page):
        yield from _walk("", page.json, 0)


def siblings(page: Page) -> Iterator[Span]:
    """The ids, errors and cursors that came beside a text outrank most of it."""
    for order, span in enumerate(_walk("", page.siblings or {}, 0)):
        yield span._replace(salience=max(span.salience, 0.85)) if order < 3 else span


def _span(salience: float, text: str, values: str = "", *, lead: bool = False) -> Span:
    return Span(0, 0, salience, text, lead, values=values)


def _walk(path: str, value: Any, depth: int) -> Iterator[Span]:
    children = _children(path, value)
    rows = [dict(_flat("", child, depth)) for _, child in children] if _are_records(children) else []
    columns = list(dict.fromkeys(column for row in rows for column in row))
    if rows and sum(map(len, rows)) > 0.6 * len(rows) * len(columns) and len(columns) <= 40:
        yield from _table(path, value, rows, columns)
        return
    line: list[tuple[str, str]] = []
    for name, child in children:
        branches = depth < _DEPTH and _has_branches(child)
        if line and (branches or sum(len(shown) + 10 for _, shown in line) > _LINE):
            yield _line(path, line, depth)
            line = []
        if branches:
            yield from _walk(name, child, depth + 1)
        else:
            line.append((name, _spelled(child)))
    if line:
        yield _line(path, line, depth)


def _line(path: str, fields: list[tuple[str, str]], depth: int) -> Span:
    keys = [name.removeprefix(path).removeprefix(".") for name, _ in fields]
    values = [shown for _, shown in fields]
    if all(re.fullmatch(r"\[\d+\]", key) for key in keys):
        text = f"{path}[{keys[0][1:-1]}-{keys[-1][1:-1]}]: {', '.join(values)}"
    else:
        text = ", ".join(f"{key}: {shown}" for key, shown in zip(keys, values, strict=True))
        text = f"{path}: {{{text}}}" if path else text
    return _span(max(_salience(name, shown, depth) for name, shown in fields), text, " ".join(values))


def _salience(name: str, shown: str, depth: int) -> float:
    if _PROBLEM.search(name) and shown not in _NOTHING:
        return DECISIVE
    return (0.7 if _ID.search(name) else 0.45) - (0.05 if depth else 0)


def _table(path: str, value: Any, rows: list[dict[str, str]], columns: list[str]) -> Iterator[Span]:
    """Columns that never vary are said once, in the heading."""
    if isinstance(value, dict) and not any([r.get(c) for r in rows] == list(value) for c in columns):
        rows = [{"(key)": key, **row} for key, row in zip(value, rows, strict=True)]
        columns = ["(key)", *columns]
    varying = [c for c in columns if any(row.get(c) != rows[0].get(c) for row in rows)] or columns
    shared = ", ".join(f"{column}: {rows[0][column]}" for column in columns if column not in varying)
    constants = " ".join(rows[0][column] for column in columns if column not in varying)
    heading = f"{path or 'list'} ({len(rows)} rows{f', all with {shared}' if shared else ''}): "
    yield _span(0.75, heading + " | ".join(varying), constants, lead=True)
    cells = [[row.get(column, "") for column in varying] for row in rows]
    for row, texts, salience in zip(rows, cells, row_salience(cells), strict=True):
        troubled = any(_PROBLEM.search(c) and row.get(c, "null") not in _NOTHING for c in varying)
        yield _span(0.9 if troubled else salience, "  " + " | ".join(texts), " ".join(texts))
    yield _span(0, "", lead=True)


def _children(path: str, value: Any) -> list[Field]:
    if isinstance(value, dict):
        return [(f"{path}.{key}" if path else key, child) for key, child in value.items()]
    return [(f"{path}[{index}]", child) for index, child in enumerate(value)]


def _are_records(children: list[Field]) -> bool:
    return len(children) >= 2 and all(isinstance(child, dict) and child for _, child in children)


def _has_branches(value: Any) -> bool:
    return bool(value) and (isinstance(value, dict) or (isinstance(value, list) and _is_bulky(value)))


def _is_bulky(values: list[Any]) -> bool:
    return len(values) > 12 or any(isinstance(item, dict | list) for item in values)


def _flat(path: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value and depth < _DEPTH:
        for name, child in _children(path, value):
            yield from _flat(name, child, depth + 1)
    else:
        yield path, _spelled(value)


def _spelled(value: Any, depth: int = 0) -> str:
    """Compact JSON, with quotes only where a string could be mistaken without them."""
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, dict | list) and depth > _DEPTH:
        return "…"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_spelled(item, depth + 1)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_spelled(item, depth + 1) for item in value) + "]"
    plain = isinstance(value, str) and not _LITERAL.fullmatch(value)
    return value if plain and re.fullmatch(r'[^\s,|"{}\[\]](?:[^\n\r,|"{}]*\S)?', value) else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
