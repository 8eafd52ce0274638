"""`graticule.rewrite` and `graticule.arewrite`."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Flags, parse_budget
from graticule.settings.yaml import as_text
from graticule.store.records import LoggedEvent, Row
from graticule.wire import dialect_of
from graticule.wire.document import encode, object_in

B = TypeVar("B", dict[str, Any], bytes, list[Any])
File = str | PathLike[str]
PolicyLike = File | Mapping[str, Any]
DialectName = Literal["chat", "messages", "responses", "gemini"]
_RESPONSES_PARTS = ("input_text", "output_text", "input_image", "input_file")


@dataclass(frozen=True)
class Rewritten(Generic[B]):
    body: B
    """What to send. If there was nothing to do, it is the very object that was given."""
    action: str
    tokens_before: int
    tokens_after: int
    messages: tuple[Row, ...]
    """The tier, fate and reason of each."""
    events: tuple[LoggedEvent, ...]


def rewrite(
    body: B,
    *,
    budget: int | str | None = None,
    policy: PolicyLike | None = None,
    config: File | None = None,
    dialect: DialectName | None = None,
    model: str | None = None,
) -> Rewritten[B]:
    """Bound a request body or a list of messages, which is left unchanged. Nothing is sent or stored.

    `policy` is a preset's name, a file, or a dict of what the file would hold. `model` is the one that
    a list is meant for, or the one behind a body's name where that is an alias.

    Safe to call from several threads at once. Raises `Refusal` for a malformed request or one that
    cannot fit, and `SettingsError` for bad settings.
    """
    rewriter, flags = _rewriter(), flags_of(budget, policy, config)
    if dialect and dialect not in rewriter.dialects:
        raise ValueError(f"`dialect` must be one of {', '.join(rewriter.dialects)}, not {dialect!r}")
    if isinstance(body, list):
        name = dialect or _dialect_of_list(body)
        data = encode({"model": model or "", rewriter.dialects[name].array: body})
    else:
        data = body if isinstance(body, bytes) else encode(body)
        name = dialect or dialect_of(object_in(data))
    reader = rewriter.dialects[name]
    request = reader.parse(data)
    # Calls with other arguments keep a journal apart, as requests with other headers do.
    route = replace(_routes(flags).current().route(request.model or model or "", name), lane=repr(flags))
    if model and model != request.model:
        request = reader.parse(data, {"model": model})
    result = rewriter(Job(request, route))

    sent: Any
    if result.body is data:
        sent = body
    elif isinstance(body, bytes):
        sent = result.body
    else:
        sent = json.loads(result.body)[reader.array] if isinstance(body, list) else json.loads(result.body)
    record = result.record
    return Rewritten(
        sent,
        record.action,
        record.tokens_before,
        record.tokens_after,
        tuple(result.transaction.rows),
        tuple(record.events),
    )


async def arewrite(
    body: B,
    *,
    budget: int | str | None = None,
    policy: PolicyLike | None = None,
    config: File | None = None,
    dialect: DialectName | None = None,
    model: str | None = None,
) -> Rewritten[B]:
    """`rewrite` on a worker thread, since a long history that is new to the process can take seconds."""
    return await asyncio.to_thread(
        lambda: rewrite(body, budget=budget, policy=policy, config=config, dialect=dialect, model=model)
    )


def _dialect_of_list(messages: list[Any]) -> str:
    """A body would tell by the name of its array. A list must tell by what it holds."""
    plain = object_in(encode({"messages": messages}))
    items = [item for item in plain["messages"] if isinstance(item, dict)]
    if any("parts" in item for item in items):
        return "gemini"
    parts = (part for item in items if isinstance(item.get("content"), list) for part in item["content"])
    has_own_parts = any(isinstance(p, dict) and p.get("type") in _RESPONSES_PARTS for p in parts)
    if has_own_parts or any("type" in item and "role" not in item for item in items):
        return "responses"
    return dialect_of(plain)


def flags_of(budget: int | str | None, policy: PolicyLike | None, config: File | None) -> Flags:
    flags = Flags(
        config=Path(config) if config else None, budget=None if budget is None else parse_budget(str(budget))
    )
    if isinstance(policy, Mapping):
        return replace(flags, policy="<policy>", policy_text=as_text(policy))
    return replace(flags, policy=str(policy) if policy else None)


@cache
def _rewriter() -> Rewriter:
    return Rewriter()


@lru_cache(maxsize=32)
def _routes(flags: Flags) -> LiveRoutes:
    return LiveRoutes(flags)
