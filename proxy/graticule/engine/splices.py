"""Puts inner rounds back into a history that the client keeps without them.

The model saw those rounds, so a later request extends the last only if it holds them too. Once they
are spliced in, the rest of the engine takes them for the client's own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from msgspec import Struct

from graticule.core.conversation import Call, Message
from graticule.core.marks import RECALL_TOOL
from graticule.engine.job import Job
from graticule.engine.journal import Lookup
from graticule.stages import lookup as recall_tool
from graticule.store.records import Splice
from graticule.wire.dialect import Dialect
from graticule.wire.document import decode, encode
from graticule.wire.replies import Turn
from graticule.wire.request import Json, Piece, Request

_LANE = "rounds"


def offers_recall(job: Job) -> bool:
    request, policy = job.request, job.route.policy
    wanted = job.is_governed and policy.enabled and policy.recall.tool
    if (
        not wanted
        or request.on_server
        or not request.history
        or "functions" in request.fields
        or not request.has_one_reply
    ):
        return False
    return f'"{RECALL_TOOL}"'.encode() not in bytes(request.fields.get("tools", b""))


def expanded(job: Job, dialect: Dialect, lookup: Lookup) -> tuple[Request, dict[bytes, Splice]]:
    """The request as the model knows the conversation, and the splices used, which so stay fresh."""
    request = job.request
    pieces, changes, used = list(request.pieces), dict[str, object](), dict[bytes, Splice]()
    if previous := request.options.get("previous_response_id"):
        used = lookup.entries([_alias_key(job, str(previous))], Splice)
        for splice in used.values():
            pieces, changes = (
                [*map(Piece.of, _items(splice)), *pieces],
                {"previous_response_id": splice.response},
            )
    elif job.is_governed and not request.on_server:
        pieces, used = _spliced(job, dialect, lookup)
    for reply, answer in job.rounds:
        # A conversation on the server already holds all but the answer.
        earlier = [] if request.options.get("conversation") else [*pieces, *map(Piece.of, reply)]
        pieces = [*earlier, *map(Piece.of, answer)]
    if offers_recall(job):
        own = decode(request.fields["tools"], "tools", 1) if "tools" in request.fields else None
        changes["tools"] = [
            *(own or ()),
            dialect.tool(RECALL_TOOL, recall_tool.DESCRIPTION, recall_tool.PARAMETERS),
        ]
    if not (used or changes or job.rounds):
        return request, used
    return replace(dialect.parse(dialect.rebuilt(request, pieces, changes)), compacts=request.compacts), used


def splice_for(job: Job, delivered: Turn, items: Sequence[Json]) -> dict[bytes, Struct]:
    """Keyed by the reply too, since a client may regenerate and go on from either."""
    prefix = job.chain(job.request, _LANE).hashes[-1]
    return {
        _key(prefix, _identity(delivered.text, delivered.calls)): Splice(
            [encode(item).decode() for item in items]
        )
    }


def alias_for(job: Job, told: str, actual: str, unanswered: Sequence[Json]) -> dict[bytes, Struct]:
    """For a client that goes on from a response's id: the real id, and the results that it owes."""
    return {_alias_key(job, told): Splice([encode(item).decode() for item in unanswered], actual)}


def _spliced(job: Job, dialect: Dialect, lookup: Lookup) -> tuple[list[Piece], dict[bytes, Splice]]:
    request = job.request
    chain, keys = job.chain(request, _LANE), {}
    for point, prefix in zip(chain.points[:-1], chain.hashes, strict=False):
        keys[_key(prefix, _identity_of(request.history[point]))] = point
    pieces, used = list(request.pieces), lookup.entries(list(keys), Splice)
    for key in sorted(used, key=keys.__getitem__, reverse=True):
        start = request.places[keys[key]]
        end = start + len(request.span(keys[key]))
        *items, last = _items(used[key])
        pieces[start : end + 1] = [*map(Piece.of, items), *dialect.adjoined(last, pieces[end : end + 1])]
    return pieces, used


def _items(splice: Splice) -> list[bytes]:
    return [item.encode() for item in splice.items]


def _identity_of(message: Message) -> bytes:
    return message.memo("reply", lambda: _identity(message.text, message.calls))


def _identity(text: str, calls: Sequence[Call]) -> bytes:
    """Blind to how a client joins text and spells arguments."""
    said = "".join(text.split()), [(call.id, call.name, sorted(call.fields())) for call in calls]
    return sha256(ascii(said).encode()).digest()


def _key(prefix: bytes, identity: bytes) -> bytes:
    return sha256(prefix + identity).digest()


def _alias_key(job: Job, response: str) -> bytes:
    return sha256(ascii((job.caller, _LANE, response)).encode()).digest()
