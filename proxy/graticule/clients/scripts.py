"""The calls inside a script, for agents whose model reaches its tools from JavaScript."""

from __future__ import annotations

import json
import re

from graticule.core.conversation import Call

_LONGEST, _MOST_CALLS = 200_000, 50
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
_CALL = re.compile(rf"{_STRING}|\btools\.(\w+)\(", re.DOTALL)
_CONSTANT = re.compile(rf"\b(?:const|let|var) (\w+) ?= ?(?:String\.raw)?({_STRING})", re.DOTALL)
_TOKEN = re.compile(rf"\s*+(?:({_STRING})|([\w$.-]+)(\s*:)?|(.))", re.DOTALL)
_LITERAL = re.compile(r"true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}


def inner_calls(call: Call) -> list[Call]:
    """Only arguments that are written out can be read. Nothing is run."""
    if "tools." not in call.arguments or not re.search(r"exec|script|code|js|eval", call.name, re.IGNORECASE):
        return []
    script = "\n".join(value for _, value in call.fields())[:_LONGEST]
    constants = dict(_CONSTANT.findall(script))
    found = [inner for inner in _CALL.finditer(script) if inner[1]][:_MOST_CALLS]
    return [Call(call.id, inner[1], _argument(script, inner.end(), constants)) for inner in found]


def _argument(script: str, start: int, constants: dict[str, str]) -> str:
    """The JavaScript literal that begins here, as JSON."""
    parts, depth = list[str](), 0
    for token in _TOKEN.finditer(script, start):
        string, word, is_key, sign = token.groups()
        if string or (word in constants and not is_key):
            text = (string or constants[word])[1:-1]
            parts.append(json.dumps(_ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), text)))
        elif word:
            parts.append(f'"{word}":' if is_key else word if _LITERAL.fullmatch(word) else f'"{word}"')
        elif sign in "}]":
            parts[-1:] = [part for part in parts[-1:] if part != ","]
            parts.append(sign)
            depth -= 1
        elif sign in "{[,:":
            parts.append(sign)
            depth += sign in "{["
        else:
            break
        if depth <= 0:
            break
    return "".join(parts) or "{}"
