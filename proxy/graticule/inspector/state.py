"""What the fold carried at one request: the rules in force, the claims and the AWE lists."""

from __future__ import annotations

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.inspector.archive import glimpse
from graticule.stages.claims import claims_in
from graticule.stages.pool import Pool
from graticule.stages.standing import rules_in_force
from graticule.stages.tenure import Quotes

_LISTS = ("T1", "T2", "B1", "B2")
_ENTRIES_SHOWN = 40
_CLAIM_FIELDS = (
    "id", "type", "subject", "quote", "source", "turn", "handle", "replaces", "replaced_by", "disputes",
)  # fmt: skip


def state_of(draft: Draft) -> dict[str, object]:
    return {
        "turn": draft.turn,
        "rules": [*_policy_rules(draft), *_user_rules(draft)],
        "claims": [{name: getattr(claim, name) for name in _CLAIM_FIELDS} for claim in claims_in(draft)],
        "awe": _awe(draft),
    }


def _policy_rules(draft: Draft) -> list[dict[str, object]]:
    return [
        {
            "text": rule.text,
            "source": "policy",
            "enforced": bool(rule.deny_call or rule.check_reply) and not rule.log_only,
        }
        for rule in draft.policy.rules
    ]


def _user_rules(draft: Draft) -> list[dict[str, object]]:
    said = [position for position in range(draft.end) if draft.label(position).voice is Voice.HUMAN]
    quoted = {quote.position for quote in draft.carried(Quotes).shown}
    return [
        {
            "text": text,
            "source": "user",
            "zone": "visible"
            if position in draft.view.entries
            else "quoted"
            if position in quoted
            else "archived",
            **_origin(draft, position),
        }
        for position, text in reversed(list(rules_in_force(draft, said, skipped=frozenset())))
    ]


def _awe(draft: Draft) -> dict[str, object] | None:
    """None before the first collection, and under a policy that evicts in another way."""
    pool = draft.carried(Pool)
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
                **_origin(draft, extract.position),
            }
            for extract, size in extracts[:_ENTRIES_SHOWN]
        ]
        tokens = sum(size for _, size in entries)
        lists.append({"name": name, "count": len(entries), "tokens": tokens, "entries": shown})
    return {"turn": pool.turn, "target": pool.p, "lists": lists}


def _origin(draft: Draft, position: int) -> dict[str, object]:
    return {"turn": draft.item(position).turn, "handle": draft.history[position].handle}
