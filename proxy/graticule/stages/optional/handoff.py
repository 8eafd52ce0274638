"""A fresh start for a subagent: the rules, its subtask, and the evidence that bears on it."""

from __future__ import annotations

from graticule.core.budget import Allowance, OverBudget
from graticule.core.conversation import MESSAGE_FRAMING, Voice
from graticule.core.draft import Draft
from graticule.core.marks import FRAME_TOKENS, clipped, framed, mark
from graticule.stages.classify.words import rule_sentences, words_of
from graticule.stages.optional.register import claims_in
from graticule.stages.recall.tool import matches, passages_for
from graticule.stages.state import state_of

_FRAME_TOKENS = FRAME_TOKENS + 10
"""With the headings."""
_SOURCES = 12
_SOURCE_TOKENS = 250


def handoff(draft: Draft, subtask: str, budget: int) -> list[dict[str, str]]:
    """One user message, which any dialect takes. Raises `OverBudget` if the subtask and the policy's rules do not fit."""
    heading = mark("handed over from a longer conversation")
    task, rules = f"## Your subtask\n{subtask}", draft.policy.rule_lines
    left = budget - MESSAGE_FRAMING - _FRAME_TOKENS - draft.count("\n".join([heading, task, *rules]))
    if left < 0:
        raise OverBudget
    stated, allowance = _rules_of_the_user(draft), Allowance(left - left // 4, draft.count)
    said = list(filter(allowance.take, reversed(stated)))[::-1]
    left = allowance.left + left // 4
    rules += said
    if len(said) < len(stated):
        rules.append(mark(f"{len(stated) - len(said)} more rules did not fit"))
    goal = _goal(draft, left // 5)
    left -= draft.count(goal)

    ranked, weights = matches(draft, subtask, range(draft.end))
    ranked = [p for p in ranked if p != state_of(draft).requests.first][
        : min(_SOURCES, 1 + left // _SOURCE_TOKENS)
    ]
    blocks = {}
    for order, position in enumerate(ranked):
        block = passages_for(draft, position, weights, left // min(3, len(ranked) - order))
        if (tokens := draft.count(block) + 2) <= left:
            left, blocks[position] = left - tokens, block
    evidence = "\n\n".join(block for _, block in sorted(blocks.items()))
    sections = [
        heading,
        "\n".join(["## Rules", *rules]) if rules else "",
        goal,
        evidence and f"## Evidence\n{framed(evidence)}",
        task,
    ]
    return [{"role": "user", "content": "\n\n".join(filter(None, sections))}]


def _rules_of_the_user(draft: Draft) -> list[str]:
    """In their order, less those that a later one has replaced."""
    claims = [claim for claim in claims_in(draft) if claim.source == "user"]
    current, replaced = (
        {(c.turn, c.quote) for c in claims if (c.replaced_by is None) == now} for now in (True, False)
    )
    lines = {}
    for position in (p for p in range(draft.end) if draft.label(p).voice is Voice.HUMAN):
        turn = draft.item(position).turn
        for sentence in rule_sentences(draft, position):
            counts = (
                sentence.score >= draft.policy.classify.rule_threshold or (turn, sentence.text) in current
            )
            if counts and (turn, sentence.text) not in replaced:
                lines[sentence.text] = f"- [turn {turn}] {sentence.text}"
    return list(lines.values())


def _goal(draft: Draft, allowance: int) -> str:
    if (first := state_of(draft).requests.first) is None or allowance < 30:
        return ""
    message = draft.history[first]
    words = words_of(draft, first)
    if draft.count(words) > allowance:
        words = clipped(words, message.handle, allowance, draft.count)
    return f"## How that conversation began\n{words}"
