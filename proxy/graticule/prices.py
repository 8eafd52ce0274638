"""What a prompt costs, from the table that LiteLLM ships."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import msgspec

from graticule.tokens import litellm_folder

HOUR = 3600
_SHORT_CACHE_SECONDS = 300
_HOURLY_WRITE = 2.0


@dataclass(frozen=True, slots=True)
class Price:
    dollars: float | None
    """For one token of plain input, if that is known."""
    read: float
    write: float
    """For a token read from the prompt cache and one written to it, relative to plain input."""
    output: float = 5.0
    """For a token of the reply, likewise."""

    def hourly(self) -> Price:
        """With a cache that is to last an hour. A provider that charges for writes charges more for those."""
        return replace(self, write=_HOURLY_WRITE) if self.write > 1 else self

    def weigh(self, tokens: float, cached: float, written: float) -> float:
        """How many tokens of plain input cost as much as this prompt."""
        return tokens + cached * (self.read - 1) + written * (self.write - 1)


UNKNOWN = Price(None, read=0.1, write=1.25)


class _PriceRow(msgspec.Struct):
    input_cost_per_token: object = None
    output_cost_per_token: object = None
    cache_read_input_token_cost: object = None
    cache_creation_input_token_cost: object = None

    def price(self) -> Price | None:
        """None also for a free model, since a share of nothing says nothing."""
        if not (plain := _amount(self.input_cost_per_token)):
            return None
        read, write = _amount(self.cache_read_input_token_cost), _amount(self.cache_creation_input_token_cost)
        output = _amount(self.output_cost_per_token) or plain
        return Price(plain, 1.0 if read is None else read / plain, (write or plain) / plain, output / plain)


def _amount(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


@cache
def _table() -> dict[str, Price]:
    raw = (litellm_folder() / "model_prices_and_context_window_backup.json").read_bytes()
    rows = msgspec.json.decode(raw, type=dict[str, _PriceRow])
    return {name: price for name, row in rows.items() if (price := row.price())}


def price_of(model: str) -> Price:
    name = model.rpartition("/")[2]
    # Gateways write claude-sonnet-4.5 for claude-sonnet-4-5.
    spellings = (model, name, name.replace(".", "-"))
    return next(filter(None, map(_table().get, spellings)), UNKNOWN)


def cache_lifetime(model: str, asked: int = 0) -> int:
    """Seconds for which an unused prompt stays cached. Where that varies, the longest that is usual."""
    return asked or (_SHORT_CACHE_SECONDS if "claude" in model.lower() else HOUR)
