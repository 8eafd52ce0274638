"""The tools that a request defines, in any dialect, and the same request with some of them held back."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import Raw

from graticule.core.conversation import Role
from graticule.wire.content import cache_mark, parts_of, unmarked
from graticule.wire.deferred import is_deferred
from graticule.wire.dialect import Dialect
from graticule.wire.document import decode, items_of
from graticule.wire.gemini.parts import get
from graticule.wire.messages.blocks import awaits_server
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request
from graticule.wire.responses.items import ADDED_TOOLS

_NAME = re.compile(r"[\w.:-]+")
_TOOL_CHANGE = re.compile(rb'"(?:tool_removal|configuration_update)"')
_MEMBERS = ("functionDeclarations", "function_declarations", "tools")
"""Where Gemini's lists of functions and OpenAI's namespaces hold their tools."""


class Definition(NamedTuple):
    name: str
    description: str
    value: Json
    namespace: Json | None


class Answer(NamedTuple):
    """A result of the proxy's own that loads tools."""

    position: int
    names: Sequence[str]
    remark: str
    """What the model must read beside them."""


def tools_of(request: Request) -> list[Raw]:
    raw = request.fields.get("tools")
    return [] if raw is None or bytes(raw) == b"null" else items_of(raw, "tools")


class Definitions:
    """Those under `tools`, and those in an item that opens the input, where Codex puts them."""

    def __init__(self, dialect: Dialect, request: Request) -> None:
        self._dialect = dialect
        self._tools = [decode(tool, "tools", 2) for tool in tools_of(request)]
        head = request.pieces[: request.places[0]] if dialect.name == "responses" else []
        items = {
            place: piece.value() for place, piece in enumerate(head) if ADDED_TOOLS.encode() in piece.data
        }
        self._items = {
            place: item
            for place, item in items.items()
            if item.get("type") == ADDED_TOOLS and isinstance(item.get("tools"), list)
        }
        declared = [*self._tools, *(tool for item in self._items.values() for tool in item["tools"])]
        members = [pair for tool in declared for pair in _members(tool)]
        self.count = len(members)
        self.plain = [found for tool, holder in members if (found := _plain(tool, holder))]
        """Functions that the model calls itself, and that the client has not deferred."""
        self.shows_deferral = bool(self._items) or any(is_deferred(tool) for tool, _ in members)
        """Whether the client itself counts on the upstream to load tools in the middle of a prompt."""

    def without(
        self, request: Request, names: Collection[str], loader: Json, *, natively: bool
    ) -> tuple[list[Piece], Json]:
        """The pieces and fields of a request that offers the loader in the place of these tools."""
        dialect, pieces = self._dialect, request.pieces[:]
        if natively and dialect.name == "messages":
            tools = [
                {**unmarked(tool), "defer_loading": True} if _is_among(tool, names) else tool
                for tool in self._tools
            ]
        else:
            tools = _pruned(self._tools, names)
        tools = dialect.with_tool(tools, **loader)
        marked = [tool for tool in self._tools if isinstance(tool, dict) and cache_mark(tool)]
        if marked and _is_among(marked[-1], names):
            tools[-1] |= cache_mark(marked[-1])
        for place, item in reversed(self._items.items()):
            kept = _pruned(item["tools"], names)
            pieces[place : place + 1] = [Piece.of({**item, "tools": kept})] if kept else []
        return pieces, {"tools": tools}

    def loading(self, request: Request, answers: Sequence[Answer]) -> list[Piece]:
        """The pieces, with each of these results in the form in which the provider loads tools."""
        pieces = request.pieces[:]
        for answer in reversed(answers):
            if self._dialect.name == "messages":
                pieces[request.places[answer.position]] = Piece.of(_with_references(request, pieces, answer))
                continue
            added, end = Piece.of(self._added(answer.names)), _after_results(request, answer.position)
            # A history from the log has it already.
            if added not in takewhile(lambda piece: ADDED_TOOLS.encode() in piece.data, pieces[end:]):
                pieces.insert(end, added)
        return pieces

    def _added(self, names: Sequence[str]) -> Json:
        tools: list[Json] = []
        for name, _, value, namespace in self.plain:
            if name not in names:
                continue
            if namespace is None:
                tools.append(value)
            elif tools and "tools" in tools[-1] and tools[-1].get("name") == namespace.get("name"):
                tools[-1]["tools"].append(value)
            else:
                tools.append({**namespace, "tools": [value]})
        return {"type": ADDED_TOOLS, "role": "developer", "tools": tools}


def forced(request: Request) -> list[str]:
    """The tools that the request names as those which the model must, may or may no longer call."""
    config = get(get(request.options, "toolConfig"), "functionCallingConfig")
    allowed = get(config, "allowedFunctionNames")
    listed = list(map(str, allowed)) if isinstance(allowed, list) else []
    system = (request.span(p)[0] for p, message in enumerate(request.history) if message.role is Role.SYSTEM)
    changes = [piece.value() for piece in system if _TOOL_CHANGE.search(piece.data)]
    return [*_names_in([request.options.get("tool_choice"), changes]), *listed]


def _names_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(name := value.get("name") or value.get("tool_name"), str):
            yield name
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _names_in(inner)


def _members_key(tool: Any) -> str | None:
    is_holder = isinstance(tool, dict) and tool.get("type") in (None, "namespace")
    return next((key for key in _MEMBERS if isinstance(tool.get(key), list)), None) if is_holder else None


def _members(tool: Any) -> list[tuple[Any, Json | None]]:
    key = _members_key(tool)
    return [(member, tool) for member in tool[key]] if key else [(tool, None)]


def _plain(tool: Any, holder: Json | None = None) -> Definition | None:
    if not isinstance(tool, dict) or tool.get("type") not in (None, "function", "custom"):
        return None
    # A call that the model's code makes could not be answered with another try.
    if is_deferred(tool) or tool.get("allowed_callers") not in (None, ["direct"]):
        return None
    inner = tool.get(tool.get("type") or "function", tool)
    name = inner.get("name") if isinstance(inner, dict) else None
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        return None
    return Definition(name, str(inner.get("description") or ""), tool, holder)


def _is_among(tool: Any, names: Collection[str]) -> bool:
    return (found := _plain(tool)) is not None and found.name in names


def _pruned(tools: list[Any], names: Collection[str]) -> list[Any]:
    kept = []
    for tool in tools:
        if (key := _members_key(tool)) is None:
            kept += [] if _is_among(tool, names) else [tool]
        elif members := [member for member in tool[key] if not _is_among(member, names)]:
            kept.append({**tool, key: members})
        elif key != "tools" and len(tool) > 1:
            # Gemini lets one of Google's own tools share an entry with the functions.
            kept.append({other: value for other, value in tool.items() if other != key})
    return kept


def _with_references(request: Request, pieces: Sequence[Piece], answer: Answer) -> Json:
    """A result that holds references may hold no text, so a remark follows the results."""
    place, call_id = request.places[answer.position], request.history[answer.position].answers
    turn = pieces[place].value()
    references = [{"type": "tool_reference", "tool_name": name} for name in answer.names]
    blocks = [
        {**block, "content": references} if block.get("tool_use_id") == call_id else block
        for block in turn["content"]
    ]
    remark = [part for part in parts_of(answer.remark) if part not in blocks]
    is_awaited = awaits_server(parts_of(pieces[place - 1].value().get("content")))
    return {**turn, "content": blocks if is_awaited else blocks + remark}


def _after_results(request: Request, position: int) -> int:
    later = range(position, len(request.history))
    end = next((p for p in later if request.history[p].role is not Role.TOOL), None)
    return len(request.pieces) if end is None else request.places[end]
