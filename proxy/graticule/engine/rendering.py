"""From a view to the bytes that go upstream."""

from __future__ import annotations

from typing import NamedTuple

from graticule.core.marks import counted
from graticule.core.view import Entry, View
from graticule.engine.attempt import Attempt
from graticule.engine.thinking import Signatures
from graticule.store.records import Body, Sent
from graticule.wire.dialect import RenderOptions
from graticule.wire.document import encode
from graticule.wire.pieces import Pieces


class Bodies(NamedTuple):
    """Each is None where it would be the client's own body."""

    rewritten: Body | None
    sent: Body | None
    """The same, except in shadow mode."""
    tokens: int
    """Of the rewrite, before the ratio."""


def render(attempt: Attempt, view: View | None) -> Bodies:
    request, shadow = attempt.request, attempt.job.route.shadow
    whole = (
        [] if view and not shadow else [Entry(p, message.tokens) for p, message in enumerate(request.history)]
    )
    entries = view.ordered() if view else whole
    tokens = request.fixed_tokens + sum(entry.tokens for entry in entries)
    if attempt.whole is not request:
        tokens += (resumed := attempt.whole.tokens - request.tokens)
        attempt.say(
            "wire", "note", f"repeats a paused request, and adds the {resumed:,} tokens of its reply so far"
        )
    options, dropped = _thinking(attempt, whole if shadow else entries, None if shadow else view)
    rewritten = _body(attempt, entries, options, changed=bool(dropped))
    if shadow:
        return Bodies(rewritten, _body(attempt, whole, options, changed=bool(dropped)), tokens)
    return Bodies(rewritten, rewritten, tokens - dropped)


def stored_body(data: bytes, pieces: Pieces) -> Body:
    """One whose messages are not evenly separated, which no SDK sends, is stored in one piece."""
    in_place = pieces and pieces.source is data
    return Body(data, pieces.keys, pieces.offsets, pieces.separator) if in_place else Body(data)


def _thinking(attempt: Attempt, entries: list[Entry], view: View | None) -> tuple[RenderOptions, int]:
    """How to render signed thinking, and the tokens of what is left out."""
    job, request, profile = attempt.job, attempt.request, attempt.profile
    may_bind = request.dialect == "messages" or profile.thinking == "bound" or job.unbound
    if request.on_server or not (may_bind or any(message.signed_tokens for message in request.history)):
        return RenderOptions(profile.reminders), 0
    # One record for all lanes and modes, since the provider knows of none.
    chain = job.chain(request, "sent")
    tools = (b"+" if attempt.offers_recall else b"") + (encode(attempt.tools) if attempt.tools else b"")
    signatures = Signatures(request, entries, profile, tools)
    if job.replays and view:
        sent = signatures.replayed(view)
    else:
        sent = signatures.sent(attempt.lookup.along(chain, Sent), refused=job.unbound)
    attempt.writes[chain.hash_at()] = sent
    if dropped := [request.history[position].signed_tokens for position in signatures.dropped(sent)]:
        messages = counted(len(dropped), "message")
        attempt.say(
            "wire", "thinking", f"dropped the signed thinking of {messages}, whose prefix has changed"
        )
    return RenderOptions(profile.reminders, sent.signed_from), sum(dropped)


def _body(attempt: Attempt, entries: list[Entry], options: RenderOptions, *, changed: bool) -> Body | None:
    request, whole, dialect = attempt.request, attempt.whole, attempt.dialect
    if not changed and len(entries) == len(request.history) and all(entry.untouched for entry in entries):
        return None if whole is attempt.job.request else stored_body(whole.body, whole.pieces)
    rendering = dialect.render(request, entries, options)
    if "thinking" in rendering.changes:
        attempt.say(
            "wire", "thinking", "thinking is off until the user speaks: the loop lost its first block"
        )
    pieces = rendering.pieces
    if whole is not request:
        pieces = dialect.rebuilt(whole, [*pieces[:], *whole.pieces[len(request.pieces) :]], rendering.changes)
    return stored_body(pieces.source, pieces)
