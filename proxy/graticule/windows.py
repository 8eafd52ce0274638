"""Context windows of known models, from the table that LiteLLM ships or from a local server."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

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


def window_of(model: str) -> Window | None:
    tokens = _table().get(model) or _table().get(model.rpartition("/")[2])
    return Window(tokens) if tokens else None


def reported_window(models: dict[str, Any], model: str) -> int | None:
    """From a local server's answer to `GET /models`. One that serves a single model takes any name for it."""
    rows = (
        [row for row in models["data"] if isinstance(row, dict)]
        if isinstance(models.get("data"), list)
        else []
    )
    for row in rows if len(rows) == 1 else (row for row in rows if row.get("id") == model):
        facts = {**row, **row["meta"]} if isinstance(row.get("meta"), dict) else row
        for key in ("n_ctx", "max_model_len", "loaded_context_length", "context_length", "max_input_tokens"):
            if type(facts.get(key)) is int and facts[key] >= 256:
                return int(facts[key])
    return None
