"""What a reply says about the size of the prompt that it answered, which is not always its usage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from graticule.wire.replies import Replies, Usage
from graticule.wire.request import Json

_ONE_PASS = frozenset(
    """text thinking redacted_thinking tool_use message reasoning function_call custom_tool_call computer_call
    shell_call local_shell_call apply_patch_call""".split()  # noqa: SIM905
)
"""What a model writes in one pass over the prompt. Any other block or item may come of a hosted tool."""
_SEARCHED = ("annotations", "citations", "search_results", "executed_tools")
"""Where Chat providers put what they looked up."""


class Reading(NamedTuple):
    prompt: int
    """As the provider counted it, or 0 if the reply does not tell."""
    window: int | None = None
    """If the reply stopped because it had filled the window."""
    from_ollama: bool = False


class Meter:
    """Sees a whole reply, or those events of a stream that the relay decodes."""

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._several_passes = self._filled_window = self._from_ollama = False

    def see(self, data: Json) -> None:
        for holder in _holders(data):
            blocks = _objects(holder.get("content"), holder.get("output"), holder.get("content_block"))
            self._several_passes |= any(str(block.get("type")) not in _ONE_PASS for block in blocks)
            self._several_passes |= any(holder.get(key) for key in _SEARCHED)
            self._filled_window |= holder.get("stop_reason") == "model_context_window_exceeded"
        self._from_ollama |= data.get("system_fingerprint") == "fp_ollama"

    def reading(self, reported: Json, usage: Usage) -> Reading:
        """A provider that runs tools of its own reads the prompt once for each, and reports the sum."""
        if passes := list(_objects(reported.get("iterations"))):
            first = self._replies.usage(passes[0]) if passes[0].get("type") == "message" else None
            if first is None or len(passes) > 1:
                return Reading(first.prompt if first else 0)
        uses = _objects(reported.get("server_tool_use"), reported.get("server_tool_use_details"))
        if self._several_passes or any(any(counts.values()) for counts in uses):
            return Reading(0)
        window = usage.prompt + usage.completion if self._filled_window else None
        return Reading(usage.prompt, window, self._from_ollama)


def _holders(data: Json) -> Iterator[Json]:
    for outer in _objects(data, data.get("choices")):
        yield from _objects(outer, outer.get("message"), outer.get("response"), outer.get("delta"))


def _objects(*values: Any) -> Iterator[Json]:
    """Each value that is an object, and the objects in each that is an array."""
    for value in values:
        yield from (
            item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)
        )
