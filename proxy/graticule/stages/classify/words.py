"""The part of a `user` message that a person typed, and its sentences."""

from __future__ import annotations

from graticule.clients.summaries import holds_summary, without_summary
from graticule.clients.wrappers import feedback_in, without_additions
from graticule.core.draft import Draft
from graticule.stages.classify.rules import Sentence, scored_sentences


def own_words(text: str, own_tags: tuple[str, ...] = ()) -> str:
    """A human's text without what their client adds to it: blocks, wrappers and summaries."""
    text = without_summary(without_additions(text, own_tags))
    return feedback.words if (feedback := feedback_in(text)) else text


def words_of(draft: Draft, position: int) -> str:
    message, tags = draft.history[position], draft.policy.classify.client_tags

    def words() -> str:
        earlier, last = message.text[: message.last_part], message.text[message.last_part :]
        # A summary ends with its part, whether or not it marks its end.
        parts = (earlier, last) if earlier and holds_summary(earlier) else (message.text,)
        return "\n".join(filter(None, (own_words(part, tags) for part in parts)))

    return message.memo(("own words", tags), words)


def rule_sentences(draft: Draft, position: int) -> list[Sentence]:
    words, patterns = words_of(draft, position), draft.policy.classify.rule_patterns
    return draft.history[position].memo(("rules", words, patterns), lambda: scored_sentences(words, patterns))


def quotable(draft: Draft, position: int) -> str:
    """The part of a message that is, or may be, the user's."""
    return draft.label(position).words or words_of(draft, position)
