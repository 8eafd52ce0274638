"""`graticule.rewrite`."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Flags, parse_budget
from graticule.store.records import Happening, Row
from graticule.wire import dialect_of
from graticule.wire.document import encode, object_in

B = TypeVar("B", dict[str, Any], bytes)
File = str | PathLike[str]


@dataclass(frozen=True)
class Rewritten(Generic[B]):
    body: B
    """What to send. If there was nothing to do, it is the very object that was given."""
    action: str
    tokens_before: int
    tokens_after: int
    messages: tuple[Row, ...]
    """The tier, fate and reason of each."""
    events: tuple[Happening, ...]


def rewrite(
    body: B,
    *,
    budget: int | str | None = None,
    policy: File | None = None,
    config: File | None = None,
    dialect: Literal["chat", "messages", "responses"] | None = None,
) -> Rewritten[B]:
    """Bound one request body, which is left unchanged. Nothing is sent or stored.

    Raises `Refusal` for a malformed request or one that cannot fit, and `SettingsError` for bad settings.
    """
    data = body if isinstance(body, bytes) else encode(body)
    rewriter, flags = _rewriter(), flags_of(budget, policy, config)
    name = dialect or dialect_of(object_in(data))
    if name not in rewriter.dialects:
        raise ValueError(f"`dialect` must be one of {', '.join(rewriter.dialects)}, not {name!r}")
    request = rewriter.dialects[name].parse(data)
    # Calls with other arguments keep a journal apart, as requests with other headers do.
    route = replace(_routes(flags).current().route(request.model, name), lane=repr(flags))
    result = rewriter(Job(request, route))
    sent: Any = (
        body if result.body is data else result.body if isinstance(body, bytes) else json.loads(result.body)
    )
    record = result.record
    return Rewritten(
        sent,
        record.action,
        record.tokens_before,
        record.tokens_after,
        tuple(result.transaction.rows),
        tuple(record.events),
    )


def flags_of(budget: int | str | None, policy: File | None, config: File | None) -> Flags:
    return Flags(
        config=Path(config) if config else None,
        policy=str(policy) if policy else None,
        budget=None if budget is None else parse_budget(str(budget)),
    )


@cache
def _rewriter() -> Rewriter:
    return Rewriter()


@lru_cache(maxsize=32)
def _routes(flags: Flags) -> LiveRoutes:
    return LiveRoutes(flags)
