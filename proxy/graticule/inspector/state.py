"""What the fold carried at one request: rules, open work, the account, claims and the AWE lists."""

from __future__ import annotations

import re

from graticule.core.draft import Draft
from graticule.distill.statements import FORBIDDEN
from graticule.engine.quotations import content_of
from graticule.inspector.archive import glimpse
from graticule.inspector.rules import origin, stated_rules
from graticule.inspector.seen import Seen
from graticule.stages.classify.words import words_of
from graticule.stages.optional.register import Claim, claims_in
from graticule.stages.select.tasks import tasks_of
from graticule.stages.state import state_of

_LEAD = re.compile(r"^(?:\[[\w -]+\] (?:#\S+ )?|Asked: |Answer: )")
"""What the proxy puts before a line of open work, which its own message does not have."""
_LISTS = ("T1", "T2", "B1", "B2")
_ENTRIES_SHOWN = 40
_CLAIM_FIELDS = (
    "id", "type", "subject", "quote", "source", "turn", "handle", "replaces", "replaced_by", "disputes",
)  # fmt: skip


def fold_state(draft: Draft, seen: Seen) -> dict[str, object]:
    claims, brief = claims_in(draft), state_of(draft).brief
    return {
        "turn": draft.turn,
        "rules": stated_rules(draft, seen, claims),
        "open_work": _open_work(draft, seen),
        "account": _account(draft, seen),
        "brief": {"turn": brief.turn, **_text(seen, brief.text)} if brief.text else None,
        "claims": list(map(_claim, claims)),
        "awe": _awe(draft),
    }


def _claim(claim: Claim) -> dict[str, object]:
    """A ban's subject is what it bans, which alone would read as an order."""
    subject = f"forbidden: {claim.subject}" if claim.statement.value == FORBIDDEN else claim.subject
    return {name: getattr(claim, name) for name in _CLAIM_FIELDS} | {"subject": subject}


def _open_work(draft: Draft, seen: Seen) -> list[dict[str, object]]:
    """As of this request, whether or not a collection has had to keep it yet."""
    items = sorted(state_of(draft).open_items.updated(draft).items.values())
    return [
        {
            "kind": item.kind.name.lower(),
            "title": item.title,
            **_text(seen, item.text),
            **origin(draft, item.position),
        }
        for item in items
    ]


def _account(draft: Draft, seen: Seen) -> list[dict[str, object]]:
    """By task, what the last collection had of the work that has left."""
    entries, tasks = state_of(draft).account.entries, list[dict[str, object]]()
    for task in tasks_of(draft):
        steps = [
            {
                "head": f"{entry.head} {entry.since}".rstrip(),
                **_text(seen, "\n".join(line.text for line in entry.lines)),
                **origin(draft, entry.position),
            }
            for entry in entries
            if task.request <= entry.position < task.end
        ]
        if steps:
            request = glimpse(words_of(draft, task.request))
            tasks.append(
                {"task": task.number, "request": request, "steps": steps, **origin(draft, task.request)}
            )
    return tasks


def _text(seen: Seen, text: str) -> dict[str, object]:
    lines = list(filter(None, map(content_of, text.split("\n"))))
    sent = sum(seen.holds(_LEAD.sub("", line) or line) for line in lines)
    return {"text": text, "lines": len(lines), "lines_sent": sent}


def _awe(draft: Draft) -> dict[str, object] | None:
    """None before the first collection, and under a policy that evicts in another way."""
    pool = state_of(draft).pool
    if not pool.lists:
        return None
    scores = {extract: score for score, extract in pool.ranked}
    lists = []
    for name, entries in zip(_LISTS, pool.lists, strict=True):
        # Ghosts have no score, so they stay in this order: the latest to leave comes first.
        extracts = [(pool.extracts[key], size) for key, size in reversed(entries)]
        extracts.sort(key=lambda pair: -scores.get(pair[0], 0))
        shown = [
            {
                "glimpse": glimpse(extract.passage.text),
                "tokens": size,
                "score": scores.get(extract),
                **origin(draft, extract.position),
            }
            for extract, size in extracts[:_ENTRIES_SHOWN]
        ]
        tokens = sum(size for _, size in entries)
        lists.append({"name": name, "count": len(entries), "tokens": tokens, "entries": shown})
    return {"turn": pool.turn, "target": pool.p, "lists": lists}
