"""The list of tools whose schemas are held back, and the tool by which the model loads them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from graticule.core.conversation import Call, Message, Role
from graticule.core.governance import DeferralSettings, names_tool
from graticule.core.marks import LOAD_TOOL, NOT_LOADED, RECALL_TOOL, TAG, mark
from graticule.wire.definitions import Definition, Definitions
from graticule.wire.dialect import Dialect
from graticule.wire.request import Json, Request

_DESCRIPTION = (
    "Loads more tools. Those listed under `names` are all yours to use, but each must be loaded before "
    "its first call. Load all that the task will need at once."
)
_LOADED = re.compile(rf"\[{TAG}: loaded: ([^\]\n]+)\]")
_SEARCHES_TOOLS = re.compile(r"tool_?search|search_?tools", re.IGNORECASE)
"""A client's own loader, which its prompt tells the model to call."""
_SENTENCE_END = re.compile(r"(?<=\w{2})\.\s|\n\s*\n")
_MOST_REFUSALS = 10
_LETTERS_A_WORD = 10
"""Bounds a description in a script that has no spaces."""


class Use(NamedTuple):
    """A result that shows a tool to be wanted."""

    position: int
    names: Sequence[str]
    is_load: bool


class Catalogue:
    def __init__(self, dialect: Dialect, request: Request, settings: DeferralSettings) -> None:
        self._dialect, self._settings = dialect, settings
        self.definitions = Definitions(dialect, request)
        self._listed = [each for each in self.definitions.plain if not self._is_pinned(each.name)]
        self.sizes = dict.fromkeys((each.name for each in self._listed), 0)
        """The tokens of each listed tool. Two namespaces may share a name, and are then loaded together."""
        for each in self._listed:
            self.sizes[each.name] += dialect.size(each.value)

    @cached_property
    def loader(self) -> Json:
        """The list names loaded tools too, so that it never changes. Azure limits a tool's own description."""
        listing = "\n".join(_line(each, self._settings.words) for each in self._listed)
        names = {"type": "array", "items": {"type": "string"}, "description": f"Any of:\n{listing}"}
        parameters = {"type": "object", "properties": {"names": names}, "required": ["names"]}
        return {"name": LOAD_TOOL, "description": _DESCRIPTION, "parameters": parameters}

    @cached_property
    def saving(self) -> int:
        """In tokens, while nothing is loaded. 0 if the list is not worth having."""
        saved = sum(self.sizes.values()) - self._dialect.size(self._dialect.tool(**self.loader))
        is_taken = any(each.name == LOAD_TOOL for each in self.definitions.plain)
        return saved if saved >= self._settings.min_saving and not is_taken else 0

    def uses(self, history: Sequence[Message], start: int = 0) -> Iterator[Use]:
        """Whether a result is the proxy's follows from its call, so no tool's output can load another tool."""
        calls: dict[str | None, Call] = {}
        for position in range(start, len(history)):
            message = history[position]
            if message.role is Role.ASSISTANT:
                calls.update((call.id, call) for call in message.calls)
            elif message.role is Role.TOOL and (call := calls.get(message.answers)):
                names, is_load = [call.name], message.text == NOT_LOADED
                if call.name == LOAD_TOOL and (loaded := _LOADED.match(message.text)):
                    names, is_load = loaded[1].split(", "), True
                elif not is_load and message.text.startswith(f"[{TAG}: "):
                    continue
                if names := [name for name in names if name in self.sizes]:
                    yield Use(position, names, is_load)

    def _is_pinned(self, name: str) -> bool:
        is_own = name == RECALL_TOOL or _SEARCHES_TOOLS.fullmatch(name)
        return bool(is_own) or any(names_tool(globs, name) for globs in self._settings.pinned)


class Offer(NamedTuple):
    """What one forwarded request lets the model call, and load."""

    catalogue: Catalogue
    loaded: Collection[str]
    room: int
    slots: int
    """The most tokens, and the most tools, that one reply may load."""

    def lacks(self, call: Call) -> bool:
        return call.name in self.catalogue.sizes and call.name not in self.loaded

    def answers(self, calls: Sequence[Call]) -> list[tuple[Call, str]]:
        """To the calls of the loader, and of tools that are not loaded."""
        wanted = {
            call: _asked_for(call) if call.name == LOAD_TOOL else [call.name]
            for call in calls
            if call.name == LOAD_TOOL or self.lacks(call)
        }
        granted, answers = self._granted([name for names in wanted.values() for name in names]), []
        for call in filter(wanted.__contains__, calls):
            given = [name for name in wanted[call] if name in granted]
            refused = [name for name in wanted[call] if name not in granted]
            refusals = list(map(self._why_not, refused[:_MOST_REFUSALS]))
            if call.name != LOAD_TOOL:
                lines = [NOT_LOADED] if given else [mark(f"not run: {refusals[0]}")]
            else:
                said = [f"loaded: {', '.join(given)}", *refusals] if given else refusals
                lines = list(map(mark, said or ["give `names`, a list of the tools to load"]))
            answers.append((call, "\n".join(lines)))
        return answers

    def _granted(self, names: Sequence[str]) -> set[str]:
        granted, left = set[str](), self.room
        for name in names:
            size = self.catalogue.sizes.get(name)
            is_new = name not in self.loaded and name not in granted
            if size is not None and is_new and size <= left and len(granted) < self.slots:
                granted.add(name)
                left -= size
        return granted

    def _why_not(self, name: str) -> str:
        if name in self.loaded:
            return f"{name} is loaded already"
        if name in self.catalogue.sizes:
            alone = self.catalogue.sizes[name] > self.room
            return f"there is no room for {name}" + (" in this budget" if alone else "; load fewer at once")
        near = get_close_matches(name[:100], self.catalogue.sizes)
        hint = f". The nearest: {', '.join(near)}" if near else ""
        return f"{name[:100]} is not on the list{hint}"


def _asked_for(call: Call) -> list[str]:
    """Small models also give one string, or another key."""
    return list(dict.fromkeys(name for _, value in call.fields() for name in re.findall(r"[\w.:-]+", value)))


def _line(definition: Definition, words: int) -> str:
    sentence = _SENTENCE_END.split(definition.description.strip(), maxsplit=1)[0]
    gist = " ".join(sentence.split()[:words])[: _LETTERS_A_WORD * words].rstrip(".,;: ")
    return f"{definition.name}: {gist}" if gist else definition.name
