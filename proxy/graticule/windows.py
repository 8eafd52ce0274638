"""Context windows of known models, from the table that LiteLLM ships."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import msgspec

from graticule.tokens import litellm_folder

_OUTPUT_ALLOWANCE = 4096


@dataclass(frozen=True, slots=True)
class Window:
    tokens: int

    def usable(self, max_output: int | None) -> int:
        """What is left for the prompt. A client's generous `max_tokens` cannot take more than half."""
        allowance = min(_OUTPUT_ALLOWANCE, self.tokens // 4) if max_output is None else max_output
        return self.tokens - min(allowance, self.tokens // 2)


UNKNOWN = Window(128_000)


class _Row(msgspec.Struct):
    max_input_tokens: int | float | str | None = None


@cache
def _table() -> dict[str, int]:
    raw = (litellm_folder() / "model_prices_and_context_window_backup.json").read_bytes()
    rows = msgspec.json.decode(raw, type=dict[str, _Row])
    sizes = ((name, row.max_input_tokens) for name, row in rows.items())
    return {name: int(size) for name, size in sizes if isinstance(size, int | float) and size > 0}


def window_of(model: str) -> Window:
    tokens = _table().get(model) or _table().get(model.rpartition("/")[2])
    return Window(tokens) if tokens else UNKNOWN
