"""Reads YAML against a schema, so that every complaint can name its line and its likely fix.

The schema, and not YAML's guesswork, decides what a scalar is: `policy: off` names a preset.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import msgspec
import regex
import yaml
from msgspec import inspect as types
from yaml.constructor import SafeConstructor

MAX_BYTES = 1 << 20
_MAX_NODES = 50_000
_NULL = "tag:yaml.org,2002:null"
_BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_WHOLE = re.compile(r"(\d{1,3}(?:[,_ '’\u00a0\u202f]\d{3})+|\d{1,18}(?:\.\d{1,6})?) ?([km]?)", re.IGNORECASE)
_type_info = cache(types.type_info)
_PASSWORD = re.compile(r"(?<=://)\S*@")


class SettingsError(Exception):
    def __init__(self, message: str, path: Path | None = None, line: int | None = None) -> None:
        place = ":".join(str(part) for part in (path, line) if part is not None)
        # A mistyped database URL may be quoted, as a value or even as a key.
        message = _PASSWORD.sub("…@", message)
        super().__init__(f"{place}: {message}" if place else message)


def whole_number(text: str) -> int:
    """32000, 32,000, 32 000 and 32k are the same. 32.000 could be two numbers, so it is neither."""
    found = _WHOLE.fullmatch(text.strip())
    if found is None:
        raise ValueError(f"expected a whole number such as 32000, 32,000 or 32k, not {text!r}")
    if re.fullmatch(r"\d{1,3}\.\d{3}", found[0]):
        raise ValueError(f"{text!r} is ambiguous; write {text.replace('.', '')} or {int(float(text))}")
    digits, _, fraction = re.sub(r"[^\d.]", "", found[1]).partition(".")
    value, rest = divmod(
        int(digits + fraction) * 1000 ** " km".index(found[2].lower() or " "), 10 ** len(fraction)
    )
    if rest:
        raise ValueError(f"expected a whole number, not {text!r}")
    return int(value)


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word.lower().replace("-", "_"), list(known), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""


def as_text(settings: Mapping[str, Any]) -> str:
    """Settings from a program, on one line, to be read and checked as a file is."""
    try:
        plain = msgspec.to_builtins(settings, enc_hook=_plain)
    except (TypeError, RecursionError) as error:
        raise SettingsError(f"settings may hold only what YAML can: {error}") from None
    return yaml.safe_dump(plain, default_flow_style=True, sort_keys=False, width=MAX_BYTES)


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"not a {type(value).__name__}")


def top_level_keys(path: Path) -> set[str]:
    """A glance, which works even where the file is not valid YAML."""
    return set(re.findall(r"""(?m)^[{ ]?["']?(\w+)["']? *:""", _text(path)))


class Document:
    """The settings that one file states, as plain values, and the line of each."""

    def __init__(self, path: Path, schema: type, text: str | None = None) -> None:
        """Given the `text`, the path only names it."""
        self.path = path
        self.lines: dict[str, int] = {}
        self._root = _type_info(schema)
        self._nodes = 0
        self.text = _text(path) if text is None else text
        try:
            node = yaml.compose(self.text, yaml.SafeLoader)
            self.values: dict[str, Any] = (
                self._read(node, self._root, "") if node and not _is_empty(node) else {}
            )
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, path) from None
        except (yaml.YAMLError, RecursionError) as error:
            raise SettingsError(f"not valid YAML: {str(error).splitlines()[0]}", path) from None

    def error(self, key: str, message: str) -> SettingsError:
        return SettingsError(f"`{key}`: {message}", self.path, self.lines.get(key))

    def _fail(self, node: yaml.Node, key: str, message: str) -> SettingsError:
        return SettingsError(f"`{key}`: {message}" if key else message, self.path, node.start_mark.line + 1)

    def _read(self, node: yaml.Node, kind: types.Type, key: str) -> Any:
        self.lines[key] = node.start_mark.line + 1
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            raise self._fail(node, "", f"more than {_MAX_NODES:,} values once aliases are expanded")
        bare = _bare(kind)
        if isinstance(bare, types.AnyType):
            return SafeConstructor().construct_object(node, deep=True)
        if isinstance(bare, types.StructType):
            return self._struct(node, bare, key)
        if isinstance(bare, types.DictType):
            return {
                name: {}
                if _is_empty(value) and _fields(bare.value_type)
                else self._read(value, bare.value_type, place)
                for name, place, _, value in self._pairs(node, key)
            }
        if isinstance(bare, types.VarTupleType):
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            return [
                self._read(i, bare.item_type, f"{key}[{n}]") for n, i in enumerate(items) if not _is_empty(i)
            ]
        if not isinstance(node, yaml.ScalarNode):
            raise self._fail(
                node, key, "expected one value, not a list or section; put it in quotes if it is text"
            )
        try:
            return _scalar(node.value, kind)
        except ValueError as error:
            raise self._fail(node, key, str(error)) from None

    def _struct(self, node: yaml.Node, kind: types.StructType, key: str) -> dict[str, Any]:
        fields = _fields(kind)
        short = getattr(kind.cls, "shorthand", "enabled")
        if isinstance(node, yaml.ScalarNode) and key and short in fields:
            return {short: self._read(node, fields[short], key)}
        values = {}
        for name, place, name_node, value in self._pairs(node, key):
            if (
                name not in fields
                and (owner := next((k for k, v in fields.items() if name in _fields(v)), None))
                and key
            ):
                raise self._fail(name_node, key, f"`{name}` belongs under `{owner}`; indent it further")
            if name not in fields and short == "text" and not suggestion(name, fields):
                raise self._fail(
                    name_node, key, "a colon makes YAML read this as a setting; put it in quotes"
                )
            if name not in fields:
                raise self._fail(name_node, "", self._unknown(name, place, fields))
            if not _is_empty(value):
                values[name] = self._read(value, fields[name], place)
            elif short == "text" and _fields(fields[name]):
                raise self._fail(
                    name_node, place, "is empty, and so would enforce nothing; indent its settings under it"
                )
        try:
            msgspec.convert(values, kind.cls)
        except msgspec.ValidationError as error:
            raise self._fail(
                node, key, str(error).replace("Object missing required field", "needs")
            ) from None
        return values

    def _pairs(self, node: yaml.Node, key: str) -> list[tuple[str, str, yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode):
            raise self._fail(node, key, "expected lines of `key: value`, with a space after each colon")
        seen: dict[str, int] = {}
        for name, _ in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self._fail(name, key, "a key must be plain text")
            if name.value in seen:
                raise self._fail(name, "", f"`{name.value}` is already set on line {seen[name.value]}")
            seen[name.value] = name.start_mark.line + 1
        SafeConstructor().flatten_mapping(node)
        node.value = list({name.value: (name, value) for name, value in node.value}.values())
        return [(n.value.strip(), f"{key}.{n.value}".lstrip("."), n, value) for n, value in node.value]

    def _unknown(self, name: str, place: str, fields: dict[str, types.Type]) -> str:
        sections = {"": _fields(self._root)} | {f"{k}.": _fields(v) for k, v in _fields(self._root).items()}
        elsewhere = [f"{prefix}{name}" for prefix, known in sections.items() if name in known]
        hint = f"; did you mean `{elsewhere[0]}`?" if len(elsewhere) == 1 else suggestion(name, fields)
        return f"unknown key `{place}`{hint or '; the keys here are ' + ', '.join(fields)}"


def _bare(kind: types.Type) -> types.Type:
    """Without its help, and an optional section as the section."""
    bare = kind.type if isinstance(kind, types.Metadata) else kind
    is_optional = isinstance(bare, types.UnionType) and isinstance(bare.types[0], types.StructType)
    return bare.types[0] if is_optional and isinstance(bare, types.UnionType) else bare


def _fields(kind: types.Type) -> dict[str, types.Type]:
    bare = _bare(kind)
    return {field.name: field.type for field in bare.fields} if isinstance(bare, types.StructType) else {}


def _is_empty(node: yaml.Node) -> bool:
    return node.tag == _NULL


def _scalar(text: str, kind: types.Type) -> Any:
    word = text.strip()
    match kind:
        case types.Metadata():
            if kind.extra and kind.extra.get("regex"):
                _check_pattern(text)
                return text
            return _scalar(text, kind.type)
        case types.UnionType():
            problems = []
            for option in kind.types:
                try:
                    return _scalar(text, option)
                except ValueError as error:
                    problems.append(str(error))
            raise ValueError(", or ".join(filter(None, problems)))
        case types.LiteralType():
            if (name := word.lower().replace("-", "_")) in kind.values:
                return name
            options = [str(value) for value in kind.values]
            raise ValueError(f"expected {' or '.join(f'`{o}`' for o in options)}{suggestion(word, options)}")
        case types.BoolType():
            if word.lower() not in _BOOLEANS:
                raise ValueError(f"expected true or false, not {word!r}")
            return _BOOLEANS[word.lower()]
        case types.IntType():
            return _within(whole_number(word), kind)
        case types.FloatType():
            return _within(_fraction(word), kind)
        case types.StrType():
            return word
    raise ValueError("")


def _check_pattern(text: str) -> None:
    if "\b" in text:
        raise ValueError("in double quotes \\b is a backspace; use single quotes around a pattern")
    try:
        regex.compile(text)
    except regex.error as error:
        raise ValueError(f"not a valid regular expression: {error}") from None


def _fraction(text: str) -> float:
    found = re.fullmatch(
        r"(-?(?:\d+\.?\d*|\.\d+|\d+,\d\d?|0,\d+)(?:e[-+]?\d{1,2})?) ?(%?)", text, re.IGNORECASE
    )
    if found is None:
        raise ValueError(f"expected a number such as 0.5 or 50%, not {text!r}")
    return float(found[1].replace(",", ".")) / (100 if found[2] else 1)


def _within(value: float, kind: types.IntType | types.FloatType) -> float:
    if kind.gt is not None and value <= kind.gt:
        raise ValueError(f"expected more than {kind.gt:g}, not {value:g}")
    if kind.ge is not None and value < kind.ge:
        raise ValueError(f"expected at least {kind.ge:g}, not {value:g}")
    if kind.le is not None and value > kind.le:
        raise ValueError(f"expected at most {kind.le:g}, not {value:g}")
    return value


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"cannot be read: {error.strerror}", path) from None
    if len(data) > MAX_BYTES:
        raise SettingsError("larger than the limit of 1 MB", path)
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsError("this line is not UTF-8; save the file as UTF-8", path, line) from None
    text = re.sub(r"\r+\n?", "\n", text).rstrip("\x1a")
    # Text pasted from a web page is indented with no-break spaces, and editors leave tabs at line ends.
    text = re.sub(r"(?m)^[ \u00a0]+|(?<=:)[\u00a0\t]", lambda found: " " * len(found[0]), text)
    return "\n".join(line.rstrip(" \t") for line in text.split("\n"))


def _syntax_error(error: yaml.MarkedYAMLError, path: Path) -> SettingsError:
    problem = ", ".join(filter(None, (error.context, error.problem)))
    if "'\\t'" in problem:
        problem = "YAML is indented with spaces, and this line has a tab"
    elif "alias" in problem:
        problem += "; put a value that starts with * in quotes"
    elif "escape" in problem:
        problem += "; use single quotes around a value with backslashes"
    mark = error.problem_mark or error.context_mark
    return SettingsError(f"not valid YAML: {problem}", path, mark.line + 1 if mark else None)
