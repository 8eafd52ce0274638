"""Tells a human's `user` message from tool output that an agent sends in the same role.

One message rarely settles it: a sentence that follows a shell block may be a person's reply or the
first line of a README. So the verdict rests on what the client has done so far, and is revised
when later messages show what kind of client it is.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from graticule.clients.wrappers import Feedback
from graticule.core.conversation import Voice
from graticule.stages.classify.appearance import Appearance
from graticule.stages.classify.context import Context

_CHAT = 6
"""The talk that shows a chat: three remarks in reply to actions, or two that speak to someone."""
_TALK_PER_OUTPUT = 4
_RUN = 3
"""So many mechanical replies that nothing asked for show an agent whose actions have an unknown form."""
_REMEMBERED = 16


class Verdict(NamedTuple):
    voice: Voice
    why: str


@dataclass(frozen=True, slots=True)
class UserMessage:
    """What is known of one `user` message."""

    position: int
    context: Context
    look: Appearance
    feedback: Feedback | None
    interrupts: bool
    """It states a rule and could have been typed, in an agent that wraps its output."""
    is_document: bool

    @property
    def is_bare_output(self) -> bool:
        return self.look.mechanical and not self.look.personal and self.context is not Context.QUESTION

    @property
    def talk(self) -> int:
        """How strongly it suggests a person at the keyboard."""
        return (self.look.is_remark + self.look.personal) * (2 if self.context is Context.ACTION else 1)


class Opening(NamedTuple):
    position: int
    opening: str
    like_output: bool


_HUMAN = Verdict(Voice.HUMAN, "a human's message")
_FAMILIAR = Verdict(Voice.OUTPUT, "begins like this agent's other output")
_UNDECIDED = Verdict(Voice.DOUBTFUL, "may be output, but reads like speech")


@dataclass(frozen=True, slots=True)
class Habits:
    """What this conversation's client has done so far."""

    native: bool = False
    """Whether it has used the API's own tool calls."""
    wrapped: int = 0
    bare: int = 0
    """Its outputs with a wrapper and without."""
    talk: int = 0
    run: int = 0
    openings: tuple[str, ...] = ()
    """How its outputs begin."""
    candidates: tuple[Opening, ...] = ()
    """Recent openings that may yet prove to be wrappers."""
    undecided: tuple[int, ...] = ()
    """The messages that are a human's if this proves to be a chat."""

    @property
    def is_chat(self) -> bool:
        talk = self.talk + _CHAT * self.native
        return talk >= _CHAT and talk > _TALK_PER_OUTPUT * (self.wrapped + self.bare)

    @property
    def relays(self) -> bool:
        return self.wrapped + self.bare >= 2 and not self.is_chat

    @property
    def wraps(self) -> bool:
        """Whether text without a wrapper can be taken not to be output."""
        return self.wrapped >= max(2, 4 * self.bare)

    def judge(self, reply: UserMessage) -> Verdict:
        look = reply.look
        acted = reply.context is Context.ACTION and not self.is_chat
        if feedback := reply.feedback:
            is_bare = feedback.tool is None and not (look.wrapped or look.opening in self.openings)
            if feedback.is_certain or (is_bare and (self.wraps or not acted)):
                return Verdict(Voice.HUMAN, "a human's feedback")
            return Verdict(Voice.DOUBTFUL, "tagged as feedback, where a tool could have written the tag")
        if look.opening in self.openings:
            return _FAMILIAR
        if self._is_paste(reply):
            return _HUMAN
        if look.headed and acted and look.is_remark and not (look.wrapped or self.wraps):
            return _UNDECIDED
        if look.wrapped or (look.headed and acted):
            invited = reply.context is Context.QUESTION and look.is_remark
            if look.personal and not (acted or look.tagged or self.relays):
                return _UNDECIDED
            if acted or look.mechanical or (self.relays and not invited):
                return Verdict(Voice.OUTPUT, "wrapped like tool output")
            return Verdict(Voice.DOUBTFUL, "begins like tool output")
        if reply.context is Context.POINTER or (reply.context is Context.RESULT and look.announced):
            return Verdict(Voice.DOUBTFUL, "may carry the content of the result before it")
        # An agent's own notices lack the wrapper too, but they seldom state a rule.
        if reply.interrupts:
            return _HUMAN
        return self._judge_answer_to_action(reply) if acted else self._judge_answer_to_speech(reply)

    def _is_paste(self, reply: UserMessage) -> bool:
        """People paste output too. It is theirs if the model had handed them the turn."""
        look, spoke = reply.look, reply.context in (Context.QUESTION, Context.STATEMENT)
        if not look.wrapped or look.tagged or reply.context in (Context.RESULT, Context.POINTER):
            return False
        if self.is_chat:
            return spoke or look.personal
        return spoke and look.personal and bool(self.openings)

    def _judge_answer_to_action(self, reply: UserMessage) -> Verdict:
        look = reply.look
        if look.mechanical and (self.relays or not look.personal):
            return Verdict(Voice.OUTPUT, "answers an action, and does not read like speech")
        has_only_talked = self.talk > 0 and not (self.wrapped or self.bare or self.undecided)
        return _HUMAN if look.is_remark and has_only_talked else _UNDECIDED

    def _judge_answer_to_speech(self, reply: UserMessage) -> Verdict:
        look, asked = reply.look, reply.context is Context.QUESTION
        if look.is_remark and (asked or look.personal):
            return _HUMAN
        if self.run >= _RUN and not asked:
            if reply.is_bare_output:
                return Verdict(Voice.OUTPUT, "one of a run of replies that do not read like speech")
            return Verdict(Voice.DOUBTFUL, "stands where this agent's output has stood")
        if self.relays and look.mechanical and not (asked and look.brief):
            return Verdict(Voice.DOUBTFUL, "does not read like speech")
        if look.headed and not (asked or look.is_remark or look.personal or reply.is_document):
            return Verdict(Voice.DOUBTFUL, "begins like tool output")
        return _HUMAN

    def after(self, reply: UserMessage, verdict: Verdict) -> Habits:
        look, habits = reply.look, self._with_opening(reply)
        if verdict.voice is Voice.OUTPUT and (look.wrapped or look.headed or verdict is _FAMILIAR):
            return replace(habits, wrapped=self.wrapped + 1)
        if reply.is_bare_output and reply.context is Context.ACTION:
            return replace(habits, bare=self.bare + 1)
        if reply.is_bare_output and reply.context is Context.STATEMENT and not (self.native or look.brief):
            return replace(habits, run=min(self.run + 1, 2 * _RUN))
        if verdict.voice is Voice.HUMAN:
            habits = replace(habits, talk=self.talk + reply.talk, run=max(0, self.run - 1))
        elif verdict is _UNDECIDED and not self.relays:
            undecided = (*self.undecided[-_REMEMBERED:], reply.position)
            habits = replace(habits, talk=self.talk + reply.talk, undecided=undecided)
        return replace(habits, undecided=()) if habits.is_chat else habits

    def revisions(self, earlier: Habits, reply: UserMessage) -> Iterator[tuple[int, Verdict]]:
        """The verdicts that the step from `earlier` to these habits overturns, `reply`'s among them."""
        if self.is_chat and not earlier.is_chat:
            yield from ((position, _HUMAN) for position in earlier.undecided)
            if earlier.judge(reply) is _UNDECIDED:
                yield reply.position, _HUMAN
        if self.openings != earlier.openings:
            yield from ((s.position, _FAMILIAR) for s in self.candidates if s.opening == self.openings[-1])

    def _with_opening(self, reply: UserMessage) -> Habits:
        """An opening is a wrapper once it has twice, and more often than not, stood before output."""
        look = reply.look
        if look.opening is None or look.opening in self.openings or reply.feedback or self._is_paste(reply):
            return self
        acted = reply.context is Context.ACTION and not self.is_chat
        if look.is_remark:
            in_a_row = any(s[:2] == (reply.position - 2, look.opening) for s in self.candidates)
            suspect = look.headed and (acted or in_a_row)
        else:
            suspect = look.headed or acted or reply.is_bare_output
        like_output = reply.context is not Context.QUESTION and (
            look.wrapped or (suspect and not self.native)
        )
        candidates = (*self.candidates[-_REMEMBERED:], Opening(reply.position, look.opening, like_output))
        votes = [candidate.like_output for candidate in candidates if candidate.opening == look.opening]
        learned = sum(votes) >= 2 and 2 * sum(votes) > len(votes)
        openings = (*self.openings[-_REMEMBERED:], look.opening) if learned else self.openings
        return replace(self, candidates=candidates, openings=openings)
