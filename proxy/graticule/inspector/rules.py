"""Every rule that was stated, where it stands in the forwarded prompt, and any doubt that it still holds."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.inspector.archive import glimpse
from graticule.inspector.seen import Seen
from graticule.stages.classify.rules import FIRM, asserted
from graticule.stages.classify.standing import rules_in_force
from graticule.stages.classify.words import quotable, rule_sentences
from graticule.stages.optional.register import Claim

_ZONES = {"place": "visible", "digest": "quoted", "note": "restated"}


def stated_rules(draft: Draft, seen: Seen, claims: Sequence[Claim]) -> list[dict[str, object]]:
    from_policy: list[dict[str, object]] = [
        {
            "text": rule.text,
            "source": "policy",
            "enforced": bool(rule.deny_call or rule.check_reply) and not rule.log_only,
            **standing(seen, rule.text),
        }
        for rule in draft.policy.rules
    ]
    return [*from_policy, *_from_user(draft, seen, claims)]


def standing(seen: Seen, text: str) -> dict[str, object]:
    zones = [name for zone, name in _ZONES.items() if zone in seen.zones_of(text)]
    return {"zone": zones[0] if zones else "archived", "zones": zones}


def origin(draft: Draft, position: int) -> dict[str, object]:
    return {"turn": draft.item(position).turn, "handle": draft.history[position].handle}


def _from_user(draft: Draft, seen: Seen, claims: Sequence[Claim]) -> Iterator[dict[str, object]]:
    said = [position for position in range(draft.end) if draft.label(position).voice is Voice.HUMAN]
    certain, by_id = set(rules_in_force(draft, said, frozenset())), {claim.id: claim for claim in claims}
    successors = {(c.handle, c.quote): by_id.get(c.replaced_by) for c in claims if c.replaced_by}
    for order, position in enumerate(said):
        for score, text, _ in asserted(rule_sentences(draft, position)):
            if score < draft.policy.classify.rule_threshold:
                continue
            doubt = None
            if successor := successors.get((draft.history[position].handle, text)):
                doubt = {
                    "kind": "replaced",
                    "text": successor.quote,
                    "turn": successor.turn,
                    "handle": successor.handle,
                }
            elif (position, text) not in certain:
                doubt = _doubt(draft, position, text, said[order + 1 :])
            facts = {"text": text, "source": "user", "firm": score >= FIRM, "doubt": doubt}
            yield {**facts, **standing(seen, text), **origin(draft, position)}


def _doubt(draft: Draft, position: int, text: str, later: Sequence[int]) -> dict[str, object] | None:
    """The first later message that may have changed a rule."""

    def holds(until: int) -> bool:
        return (position, text) in rules_in_force(draft, [position, *later[:until]], frozenset())

    if not holds(0):
        return None
    culprit = later[bisect_left(range(1, len(later)), True, key=lambda until: not holds(until))]
    return {"kind": "perhaps", "text": glimpse(quotable(draft, culprit)), **origin(draft, culprit)}
