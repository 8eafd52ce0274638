"""What a prompt costs, from the table that LiteLLM ships."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import msgspec

from graticule.tokens import litellm_folder


@dataclass(frozen=True, slots=True)
class Price:
    dollars: float | None
    """For one token of plain input, if that is known."""
    read: float
    write: float
    """For a token read from the prompt cache and one written to it, relative to plain input."""

    def weigh(self, tokens: float, cached: float, written: float) -> float:
        """How many tokens of plain input cost as much as this prompt."""
        return tokens + cached * (self.read - 1) + written * (self.write - 1)


UNKNOWN = Price(None, read=0.1, write=1.25)


class _Row(msgspec.Struct):
    input_cost_per_token: object = None
    cache_read_input_token_cost: object = None
    cache_creation_input_token_cost: object = None

    def price(self) -> Price | None:
        """None also for a free model, since a share of nothing says nothing."""
        if not (plain := _amount(self.input_cost_per_token)):
            return None
        read, write = _amount(self.cache_read_input_token_cost), _amount(self.cache_creation_input_token_cost)
        return Price(plain, 1.0 if read is None else read / plain, (write or plain) / plain)


def _amount(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


@cache
def _table() -> dict[str, Price]:
    raw = (litellm_folder() / "model_prices_and_context_window_backup.json").read_bytes()
    rows = msgspec.json.decode(raw, type=dict[str, _Row])
    return {name: price for name, row in rows.items() if (price := row.price())}


def price_of(model: str) -> Price:
    return _table().get(model) or _table().get(model.rpartition("/")[2]) or UNKNOWN
