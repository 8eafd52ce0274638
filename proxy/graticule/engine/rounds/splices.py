"""Puts inner rounds back into a history that the client keeps without them.

The model saw those rounds, so a later request extends the last only if it holds them too. Once they
are spliced in, the rest of the engine takes them for the client's own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from hashlib import sha256

from msgspec import Struct

from graticule.core.conversation import Call, Message, Role
from graticule.core.marks import RECALL_TOOL
from graticule.engine.job import Job
from graticule.engine.journal import Lookup
from graticule.engine.rows import conversation_of
from graticule.stages.recall import tool as recall_tool
from graticule.store.records import Splice
from graticule.wire.definitions import tools_of
from graticule.wire.dialect import Dialect
from graticule.wire.document import encode
from graticule.wire.marks import with_mark_of
from graticule.wire.pieces import Piece
from graticule.wire.replies import Turn
from graticule.wire.request import Json, Request

MOST_TOOLS = 128


def may_change_tools(job: Job) -> bool:
    """Whether the proxy may offer a tool of its own, whose calls it must then answer."""
    request = job.request
    if not (job.is_governed and job.route.policy.enabled and request.has_one_reply):
        return False
    return bool(request.history) and request.takes_tools and not request.on_server


def offers_recall(job: Job) -> bool:
    request = job.request
    if not (job.route.policy.recall.tool and may_change_tools(job)):
        return False
    taken = f'"{RECALL_TOOL}"'.encode() in bytes(request.fields.get("tools", b""))
    return not taken and len(tools_of(request)) != MOST_TOOLS


def expanded(job: Job, dialect: Dialect, lookup: Lookup) -> tuple[Request, dict[bytes, Splice]]:
    """The request as the model knows the conversation, and the splices used, which so stay fresh."""
    request = job.request
    if not job.sees_reply or job.route.shadow:
        return request, {}
    held_as = request.options.get("previous_response_id") or server_conversation(request)
    has_replies = any(message.role is Role.ASSISTANT for message in request.history)
    used = (
        lookup.entries([_named(job, held_as) if held_as else _marker(job)], Splice)
        if held_as or has_replies
        else {}
    )
    if not (used or job.rounds or offers_recall(job)):
        return request, {}
    pieces, changes = request.pieces[:], dict[str, object]()
    for splice in list(used.values()):
        if held_as:
            pieces = [*map(Piece.of, _items(splice)), *pieces]
            changes = {"previous_response_id": splice.response} if splice.response else {}
        else:
            used |= _splice(job, dialect, lookup, pieces)
    for reply, answer in job.rounds:
        # A conversation on the server already holds all but the answer.
        earlier = [] if server_conversation(request) else [*pieces, *map(Piece.of, reply)]
        pieces = [*earlier, *map(Piece.of, answer)]
        changes |= dialect.for_next_round(request)
    if offers_recall(job):
        changes["tools"] = dialect.with_tool(
            tools_of(request), RECALL_TOOL, recall_tool.DESCRIPTION, recall_tool.PARAMETERS
        )
    if not changes and [piece.key for piece in pieces] == request.pieces.keys:
        return request, used
    return dialect.reparsed(request, pieces, changes), used


def server_conversation(request: Request) -> str | None:
    named = request.options.get("conversation") if request.on_server else None
    return str(named.get("id") if isinstance(named, dict) else named) if named else None


def splice_for(job: Job, dialect: Dialect, delivered: Turn, items: Sequence[Json]) -> dict[bytes, Struct]:
    """Keyed by the reply too, since a client may regenerate and go on from either."""
    *_, (_, prefix) = _prefixes(job)
    splice = Splice([encode(item).decode() for item in items])
    # Some clients keep a reply's calls and drop its text.
    texts = (delivered.text, "") if delivered.calls else (delivered.text,)
    identities = [_identity(text, delivered.calls) for text in texts]
    if dialect.splits_replies and delivered.items:
        # The results of hosted tools part a reply into several messages, and it is found by the first.
        history = dialect.reparsed(job.request, list(map(Piece.of, delivered.items))).history
        identities += [_identity_of(message) for message in history if message.role is Role.ASSISTANT][:1]
    keys = (sha256(prefix + identity).digest() for identity in identities)
    return {_marker(job): Splice([]), **dict.fromkeys(keys, splice)}


def alias_for(job: Job, told: str, actual: str | None, unanswered: Sequence[Json]) -> dict[bytes, Struct]:
    """For a client that goes on from an id of the provider's: the real id, and the results that it owes."""
    return {_named(job, told): Splice([encode(item).decode() for item in unanswered], actual)}


def _splice(job: Job, dialect: Dialect, lookup: Lookup, pieces: list[Piece]) -> dict[bytes, Splice]:
    request = job.request
    *prefixes, _ = _prefixes(job)
    points = {
        sha256(prefix + _identity_of(request.history[point])).digest(): point for point, prefix in prefixes
    }
    used = lookup.entries(list(points), Splice)
    for key in sorted(used, key=points.__getitem__, reverse=True):
        spliced = list(map(Piece.of, _items(used[key])))
        start, end = dialect.extent(request, points[key], spliced)
        last = [with_mark_of(request.pieces[end - 1], piece) for piece in spliced[-1:]]
        following = pieces[end : end + 1]
        pieces[start : end + 1] = [
            *spliced[:-1],
            *(dialect.adjoined(last[0], following) if last else following),
        ]
    return used


def _prefixes(job: Job) -> Iterator[tuple[int, bytes]]:
    """Before each reply, and at the end. Results are left out, since clients clear old ones."""
    history, running = job.request.history, sha256(_marker(job))
    for position, message in enumerate(history):
        if message.role is Role.ASSISTANT:
            yield position, running.digest()
            running.update(_identity_of(message))
        elif message.role is Role.USER:
            running.update(message.key)
    yield len(history), running.digest()


def _items(splice: Splice) -> list[bytes]:
    return [item.encode() for item in splice.items]


def _identity_of(message: Message) -> bytes:
    return message.memo("reply", lambda: _identity(message.text, message.calls))


def _identity(text: str, calls: Sequence[Call]) -> bytes:
    """Blind to how a client joins text and spells arguments."""
    said = "".join(text.split()), [(call.id, call.name, sorted(call.fields())) for call in calls]
    return sha256(ascii(said).encode()).digest()


def _marker(job: Job) -> bytes:
    """Says that a conversation has splices. They hold under any later policy, and others pay one lookup."""
    return _named(job, conversation_of(job.request, job.caller).hex())


def _named(job: Job, name: object) -> bytes:
    return sha256(ascii((job.caller, job.request.dialect, "rounds", name)).encode()).digest()
