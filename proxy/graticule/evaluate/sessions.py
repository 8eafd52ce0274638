"""A recorded conversation as the requests that it was made of, whichever kind of file it came from."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import accumulate, islice
from typing import Any, NamedTuple

from graticule import tokens
from graticule.core.conversation import Role
from graticule.core.fold import Chain
from graticule.evaluate.logs.transcript import Entry, ModelCall, Transcript, Usage
from graticule.store.records import Record
from graticule.wire.dialect import Dialect
from graticule.wire.document import decode, encode
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request

Dialects = Mapping[str, Dialect]

SHRUNK = 0.9
"""A prompt under this share of the one before has been cut by the agent, whether or not its log says so."""
_PRIOR_TOKENS = 2000
"""Taken to be counted alike by both, so that a few short messages cannot set the ratio."""
_RATIOS = 0.5, 3.0
_LOST_OPENING = {"role": "user", "content": "(not in the log)"}
_FILLER = " the"
"""One token."""


class Compaction(NamedTuple):
    history: list[Piece]
    """All that the agent sent in the first request after it."""
    usage: Usage | None
    """Of the call that wrote the summary."""
    summary_tokens: int


@dataclass(eq=False)
class Step:
    """One request, and the reply to it."""

    previous: Step | None
    """The request that it extends. After a branch, that is not the one just before."""
    added: list[Piece]
    reply: list[Piece]
    call: ModelCall
    compaction: Compaction | None = None
    counts: bool = True
    """False for a reply that was never paid for, or that another log has as well."""

    @property
    def identity(self) -> bytes:
        """The same in a log that was forked or resumed from this one."""
        call = self.call
        when = repr((call.origin or call.time, call.usage)).encode()
        return sha256(when + b"".join(piece.key for piece in self.reply)).digest()


@dataclass
class Session:
    template: Request
    """Has every field of its requests but the history."""
    steps: list[Step]
    priced: bool = True
    """False for bare request bodies, which say nothing of a bill."""
    ratio: float | None = None
    """The model's tokens for each of ours, if the log tells."""
    tools: dict[str, int] = field(default_factory=dict)
    """The size of each tool's schema, if the log has them."""
    caches: bool = True
    pays_for_writes: bool = True
    lasting_tokens: int | None = None
    """How much of the prompt stays cached when the history is replaced, if that is known."""


def longest(requests: Sequence[Request]) -> list[Request]:
    """Drops each request that another extends, so that a log of one conversation is replayed once."""
    kept, covered = [], set[bytes]()
    for request in sorted(requests, key=lambda request: -len(request.history)):
        chain = Chain(request.history, b"")
        hashes = [chain.hash_at(index) for index in range(len(chain.points))]
        if hashes[-1] not in covered:
            kept.append(request)
            covered.update(hashes)
    return kept


def from_request(request: Request, records: Mapping[bytes, Record] | None = None) -> Session:
    """A request before each reply, and one at the end. `records` are the proxy's own, by the hash of their history."""
    history, places = request.history, [*request.places, len(request.pieces)]
    ends = [index for index, message in enumerate(history) if index and message.role is Role.ASSISTANT]
    if history and history[-1].role is not Role.ASSISTANT:
        ends.append(len(history))
    chain, steps, start = Chain(history, b""), list[Step](), 0
    for index, end in enumerate(ends):
        record = records.get(chain.hash_at(index)) if records else None
        call = (
            ModelCall(record.model, record.time, None, record.cache_seconds)
            if record
            else ModelCall(request.model, None)
        )
        reply = list(request.span(end)) if end < len(history) else []
        steps.append(Step(steps[-1] if steps else None, request.pieces[start : places[end]], reply, call))
        start = places[end]
    session = Session(request, steps, priced=bool(records), tools=_tool_sizes(_declared_tools(request)))
    if records:
        reports = [record.usage for record in records.values() if record.usage]
        session.ratio = _logged_ratio(list(records.values()))
        session.caches = not reports or any(
            usage.get("cached") or usage.get("cache_written") for usage in reports
        )
    return session


def _logged_ratio(records: list[Record]) -> float:
    """From the usage where there is any, since the ratio that the proxy works with is rounded up."""
    reported = counted = 0.0
    for record in records:
        if prompt := (record.usage or {}).get("prompt"):
            sent = record.tokens_before if record.shadow else record.tokens_after
            reported, counted = reported + prompt, counted + sent / record.ratio
    return max(1, reported / counted) if counted else max(record.ratio for record in records)


def keys_by_size(request: Request) -> dict[int, bytes]:
    """The hash of its history, and of each earlier request's that it extends, by the size of that request."""
    chain = Chain(request.history, b"")
    sizes = list(accumulate((message.tokens for message in request.history), initial=request.fixed_tokens))
    return {sizes[point]: chain.hash_at(index) for index, point in enumerate(chain.points)}


def from_transcript(transcript: Transcript, dialects: Dialects) -> Iterator[Session]:
    """One for each root of the tree: the main conversation, and each subagent's."""
    for steps in _trees(transcript):
        usages = [step.call.usage for step in steps if step.call.usage and step.call.usage.prompt]
        for step in steps:
            if step.call.usage and not step.call.usage.prompt:
                # A failed call, unless the provider reports nothing but zeros.
                step.counts, step.call.usage = not usages, None
        dialect = dialects[transcript.dialect]
        bare = _template(dialect, transcript.system)
        ratio, fixed = _fit(steps, dialect, bare, transcript.fixed_tokens)
        tools = _tool_sizes(transcript.tools)
        missing = round(fixed / ratio) - bare.fixed_tokens if fixed else sum(tools.values())
        # A subagent has a prompt of its own, which may be shorter than the one in the log.
        system = transcript.system + _FILLER * missing if missing >= 0 else _FILLER * round(fixed / ratio)
        yield Session(
            _template(dialect, system),
            steps,
            ratio=ratio if usages else None,
            tools=tools,
            caches=not usages or any(usage.cached or usage.written for usage in usages),
            pays_for_writes=not usages or any(usage.written for usage in usages),
            lasting_tokens=_lasting_tokens(steps),
        )


def _lasting_tokens(steps: Sequence[Step]) -> int | None:
    """A cache that charges for writes is read only up to a breakpoint, and some of the fixed prompt lies after that."""
    starts = (step.call.usage for step in steps if step.compaction or not step.previous)
    return max((usage.cached for usage in starts if usage and usage.written), default=0) or None


def _trees(transcript: Transcript) -> list[list[Step]]:
    pieces = {entry: _pieces(entry.said()) for entry in transcript.entries}
    steps: dict[Entry, Step] = {}
    roots: dict[Entry, Entry] = {}
    trees = defaultdict(list)
    for reply in transcript.entries:
        if not reply.call or reply.kept is not None:
            continue
        path = _path_to(reply, steps)
        if path and (previous := steps.get(path[0])):
            added = [piece for entry in path if entry.kept is None for piece in pieces[entry]]
            step = Step(previous, added, _pieces(reply.messages), reply.call, _compaction(path, pieces))
            roots[reply] = roots[path[0]]
        else:
            # Without the history that it replaced, a summary is just how the conversation opens.
            opening = [piece for entry in _held(path) for piece in pieces[entry]]
            step = Step(None, opening or _pieces([_LOST_OPENING]), _pieces(reply.messages), reply.call)
            roots[reply] = path[0] if path else reply
        steps[reply] = step
        trees[roots[reply]].append(step)
    return list(trees.values())


def _path_to(reply: Entry, earlier: Container[Entry]) -> list[Entry]:
    """What leads to it, from the reply before or else from the root."""
    path = []
    for entry in islice(reply.lineage(), 1, None):
        path.append(entry)
        if entry in earlier:
            break
    return path[::-1]


def _held(path: list[Entry]) -> list[Entry]:
    """What the agent still has of these entries at their end."""
    held = list[Entry]()
    for entry in path:
        held = [*held, entry] if entry.kept is None else [entry, *entry.kept]
    return held


def _compaction(path: list[Entry], pieces: Mapping[Entry, list[Piece]]) -> Compaction | None:
    held = _held(path)
    history, call = [piece for entry in held for piece in pieces[entry]], held[0].call
    if held[0].kept is None or not history:
        return None
    summary = next(pieces[entry] for entry in held if pieces[entry])
    summary_tokens = sum(tokens.count(piece.data.decode()) for piece in summary)
    return Compaction(history, call.usage if call else None, summary_tokens)


def _pieces(messages: list[Json]) -> list[Piece]:
    """A message may be left empty, as by a reply that failed."""
    return [
        Piece.of(message) for message in messages if message.get("content") != [] or "role" not in message
    ]


def _template(dialect: Dialect, system: str) -> Request:
    fields = {
        "model": "",
        dialect.system_fields[0]: system or " ",
        dialect.array: [dialect.says("user", ".")],
    }
    return dialect.parse(encode(fields))


def _fit(steps: Sequence[Step], dialect: Dialect, bare: Request, fixed: int) -> tuple[float, float]:
    """How the model counts, and how large the fixed prompt is, from how the reported usage grows.

    The ratio takes in what a log leaves out of each turn, such as encrypted reasoning and reminders.
    """

    def size(pieces: Sequence[Piece]) -> int:
        return dialect.reparsed(bare, pieces).tokens - bare.fixed_tokens if pieces else 0

    reported = counted = _PRIOR_TOKENS
    sizes: dict[Step | None, int] = {None: 0}
    for step in steps:
        sizes[step] = (
            size(step.compaction.history) if step.compaction else sizes[step.previous] + size(step.added)
        )
        now, before = step.call.usage, step.previous and step.previous.call.usage
        if now and before and not step.compaction and now.prompt >= SHRUNK * before.prompt:
            reported, counted = (
                reported + now.prompt - before.prompt,
                counted + sizes[step] - sizes[step.previous],
            )
    ratio = min(max(reported / counted, _RATIOS[0]), _RATIOS[1])
    for step in steps:
        if step.call.usage:
            return ratio, max(1, step.call.usage.prompt - ratio * sizes[step])
    return 1.0, fixed


def _declared_tools(request: Request) -> list[Any]:
    """Codex declares them in an item of the input, and Gemini in groups."""
    holders = [piece.value() for piece in request.pieces[: request.places[0] if request.places else 0]]
    if "tools" in request.fields:
        holders.append({"tools": decode(request.fields["tools"], "tools", 1)})
    tools = [tool for holder in holders for tool in holder.get("tools") or () if isinstance(tool, dict)]
    return [one for tool in tools for one in tool.get("functionDeclarations") or tool.get("tools") or [tool]]


def _tool_sizes(tools: list[Any]) -> dict[str, int]:
    sizes = {}
    for tool in tools:
        match tool:
            case {"name": str(name)} | {"function": {"name": str(name)}} if not tool.get("defer_loading"):
                sizes[name] = tokens.count(json.dumps(tool, separators=(",", ":")))
    return sizes
