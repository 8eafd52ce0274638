"""One caller's long-term memory and handoffs, as the API and the command line both offer them."""

from __future__ import annotations

import time
from typing import Any

import msgspec

from graticule.core.budget import OverBudget
from graticule.engine.memory.scopes import SCOPE_NAME, Contents, weight
from graticule.engine.restore import Restorer
from graticule.stages.optional.handoff import handoff
from graticule.store.memory import MAX_CHARACTERS, Memory, MemoryFull
from graticule.store.records import Record
from graticule.store.store import Store
from graticule.wire.document import Refusal

HANDOFF_BUDGET = 4000
ENTRY_FIELDS = (*Memory.__struct_fields__, "weight")
_AUTHOR_CHARACTERS = 120


def checked_name(name: str, param: str) -> str:
    if not SCOPE_NAME.fullmatch(name):
        raise Refusal(
            f"'{param}' must be up to 100 letters, digits or any of . : @ _ -", param, "invalid_value"
        )
    return name


class MemoryService:
    def __init__(self, store: Store, caller: str, scope: str, cycle_days: float) -> None:
        self._store, self._key, self._cycle_days = store, (caller, checked_name(scope, "scope")), cycle_days

    def add(self, kind: Any, text: Any, author: Any = "") -> dict[str, Any]:
        if kind not in ("fact", "anchor"):
            raise Refusal('\'type\' must be "fact" or "anchor".', "type", "invalid_value")
        if not isinstance(text, str) or not 0 < len(text := text.strip()) <= MAX_CHARACTERS or "\0" in text:
            raise Refusal(
                f"'text' must be a string of 1 to {MAX_CHARACTERS:,} characters.", "text", "invalid_value"
            )
        if not isinstance(author, str) or len(author) > _AUTHOR_CHARACTERS or not author.isprintable():
            message = f"'author' must be one line of up to {_AUTHOR_CHARACTERS} characters."
            raise Refusal(message, "author", "invalid_value")
        now, text = time.time(), text.encode("utf-8", "replace").decode()
        memory = Memory(kind, text, author, now, now)
        try:
            with self._store.scope(*self._key, writing=True) as scope:
                return self._shown(scope.add(memory))
        except MemoryFull as error:
            raise Refusal(f"This scope is full: {error}.", "text", "scope_full", 409) from None

    def entries(self, query: str | None = None) -> list[dict[str, Any]]:
        """Oldest first, or for a query best first."""
        with self._store.scope(*self._key) as scope:
            found = scope.entries()
        return list(
            map(self._shown, Contents(found).search(query, time.time(), self._cycle_days) if query else found)
        )

    def delete(self, name: str) -> None:
        with self._store.scope(*self._key, writing=True) as scope:
            if not scope.delete([name]):
                raise Refusal("This scope has no such entry.", "id", "not_found", 404)

    def forget(self) -> int:
        return self._store.forget_scope(*self._key)

    def _shown(self, memory: Memory) -> dict[str, Any]:
        return {
            "id": memory.id,
            **msgspec.structs.asdict(memory),
            "weight": round(weight(memory, time.time(), self._cycle_days), 4),
        }


def handed_off(restorer: Restorer, record: Record, subtask: Any, budget: Any) -> list[dict[str, str]]:
    if not isinstance(subtask, str) or not subtask.strip():
        raise Refusal("'subtask' must say what the subagent is to do.", "subtask", "invalid_value")
    if type(budget) is not int or budget < 256:
        raise Refusal("'budget' must be a whole number of at least 256 tokens.", "budget", "invalid_value")
    try:
        return handoff(restorer(record), subtask.strip(), budget)
    except OverBudget:
        raise Refusal(
            f"The subtask and the standing rules do not fit in {budget} tokens.", "budget", "invalid_value"
        ) from None
