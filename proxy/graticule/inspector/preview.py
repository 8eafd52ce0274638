"""A logged request, rewritten under a policy typed into the page. Nothing is sent or stored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs

from graticule.core.edits import Warn
from graticule.core.policy import Budget, Policy
from graticule.core.view import Fate
from graticule.engine.job import Job, Rewrite
from graticule.engine.rewriter import Rewriter
from graticule.inspector.comparison import comparison
from graticule.inspector.editor import Editor, changed_settings
from graticule.inspector.problems import Problem, no_text
from graticule.inspector.seen import Seen, bodies
from graticule.settings.routes import Routes, parse_budget
from graticule.stages.classify.stage import unmatched_pins
from graticule.stages.pipeline import ALGORITHM
from graticule.store.records import Calibration, JournalEntry, Record
from graticule.store.store import Store
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal
from graticule.wire.request import Request

_COMPARED = ("fate", "tokens_after", "lines_sent")
_NAMED = 8


def preview(store: Store, routes: Routes, record: Record, text: str, budget: str = "") -> dict[str, object]:
    editor, terms = Editor(store, routes, record), store.terms(record.id)
    policy, (original, forwarded) = editor.read(text), bodies(store, record, really=False)
    if original is None:
        raise no_text("it cannot be previewed")
    asked, policy = _budget(budget, policy, editor), editor.remembering(policy)
    settings = [name for name in changed_settings(editor.applied or policy, policy) if name != "budget"]
    settings += ["budget"] if asked != editor.budget else []

    route = routes.route(record.model, record.dialect)
    route = replace(route, policy_name="preview", policy=policy, budget=asked, shadow=record.shadow)
    fit = (terms and terms.fit) or Calibration(record.model, record.ratio)
    replays = structs.replace(terms, fallbacks=frozenset()) if terms and settings else terms
    rewriter = Rewriter()
    try:
        request = _request(rewriter.dialects[record.dialect], store, record, original)
        rewrite = rewriter(Job(request, route, sees_reply=True, dry=True, fit=fit, replays=replays))
    except Refusal as refusal:
        raise Problem(422, "refused", f"The proxy would refuse this request. {refusal.message}") from None

    logged, seen = Seen(record.dialect, store.rows(record.id), original, forwarded), _seen(rewrite)
    result = comparison(rewrite.record, seen.rows, seen)
    _note_changes(result["messages"], comparison(record, logged.rows, logged)["messages"])
    is_same = [message.key for message in seen.after] == [message.key for message in logged.after]
    is_unedited = not settings or (text == editor.text and not budget)
    return {
        **result,
        "same": is_same,
        "settings": settings,
        "differs_because": list(_causes(record, terms, rewrite, settings))
        if is_unedited and not is_same
        else [],
        "warnings": list(dict.fromkeys(_warnings(rewrite, seen))),
    }


def _budget(typed: str, policy: Policy, editor: Editor) -> Budget:
    """An edit of the policy's budget shows in the preview, even where a flag would override it."""
    try:
        if typed.strip():
            return parse_budget(typed)
    except ValueError as error:
        raise Problem(400, "bad_policy", f"The budget: {error}.") from None
    unedited = (editor.current.budget, (editor.applied or editor.current).budget)
    return editor.budget if policy.budget in unedited else policy.budget


def _request(dialect: Dialect, store: Store, record: Record, expanded: bytes) -> Request:
    """With the inner rounds that its history had, but the client's own tools."""
    own, whole = (
        dialect.parse(body, {"model": record.model}) for body in (store.bodies(record.id)[0] or b"", expanded)
    )
    if own.pieces.keys == whole.pieces.keys or not (own.history and whole.history):
        return own
    return dialect.reparsed(own, [*own.pieces[: own.places[0]], *whole.pieces[whole.places[0] :]])


def _seen(rewrite: Rewrite) -> Seen:
    done = rewrite.transaction
    original = done.expanded.data if done.expanded else rewrite.job.request.body
    return Seen(done.record.dialect, done.rows, original, done.rewritten.data if done.rewritten else original)


def _note_changes(messages: list[dict[str, Any]], logged: list[dict[str, Any]]) -> None:
    """Gives `was` to each message that fares otherwise than in the log."""
    earlier = {message["index"]: message for message in logged}
    for message in (own for own in messages if own["index"] is not None):
        was = {name: earlier[message["index"]][name] for name in _COMPARED}
        if was["fate"] != message["fate"] or (
            was["fate"] != Fate.ARCHIVED and any(was[n] != message[n] for n in was)
        ):
            message["was"] = was


def _causes(
    record: Record, terms: JournalEntry | None, rewrite: Rewrite, settings: list[str]
) -> Iterator[str]:
    """Why a preview of the policy as it was offered is not what the log has."""
    causes = {
        f"the policy has changed since, in {', '.join(settings)}": settings,
        "the policy changed during this conversation, and a preview applies one from the first turn": (
            terms and len({span.policy for span in terms.spans}) > 1
        ),
        "another version of Graticule made the logged rewrite": terms and terms.algorithm != ALGORITHM,
        f"the budget came to {record.budget:,} tokens then, and comes to {rewrite.record.budget:,} now": (
            record.budget and record.budget != rewrite.record.budget
        ),
        "what became of signed thinking depends on earlier requests, which a preview does not have": any(
            event.kind == "thinking" for event in (*record.events, *rewrite.record.events)
        ),
        "the proxy refused the request, and its cause no longer holds": record.action == "refused",
    }
    found = [cause for cause, holds in causes.items() if holds]
    yield from found or [
        "the log lacks something that the rewrite had, such as a header or a credential that it masks"
    ]


def _warnings(rewrite: Rewrite, seen: Seen) -> Iterator[str]:
    rows, record = rewrite.transaction.rows, rewrite.record
    yield from (event.reason for event in record.events if event.kind in ("warning", "fallback"))
    yield from filter(None, [record.error])
    if rewrite.draft and rewrite.job.route.policy.pins:
        draft, head = rewrite.draft, len(rows) - rewrite.draft.end
        yield from (warning.why for warning in unmatched_pins(draft) if isinstance(warning, Warn))
        pinned = [head + position for position in range(draft.end) if draft.label(position).pinned]
        counts = ((index, *seen.counts(index)) for index in pinned)
        if cut := [
            f"#{index} ({sent:,} of {lines:,} lines)" for index, lines, sent in counts if sent < lines
        ]:
            more = f" and {len(cut) - _NAMED:,} more" if len(cut) > _NAMED else ""
            yield f"pinned, but not forwarded whole for want of room: {', '.join(cut[:_NAMED])}{more}"
