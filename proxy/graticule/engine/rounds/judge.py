"""Inner rounds: decides of each reply whether the client gets it, or the proxy answers it and asks again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graticule.core.conversation import Call
from graticule.core.marks import LOAD_TOOL, RECALL_TOOL, mark
from graticule.engine.job import Rewrite, Round
from graticule.engine.rounds.guards import Breach, breaches_by_call, breaches_by_reply
from graticule.engine.rows import printable
from graticule.stages.recall import tool as recall_tool
from graticule.store.records import LoggedEvent
from graticule.wire.dialect import Dialect
from graticule.wire.replies import Turn
from graticule.wire.request import Json

_ROOM_FOR_PAGES = 0.3
_NOT_RUN = mark(
    "not run, because another call of the same reply was denied; make it again if you still need it"
)
_WAITS = mark("not run: another call of the same reply lacked its schema. Make it again if you still need it")


class Delivery(NamedTuple):
    reply: Json
    items: list[Json]
    """What stands for it in the history as the model knows it."""
    unanswered: Sequence[tuple[Call, str]] = ()
    """Calls that the client does not get, with the proxy's answers."""


class Rounds:
    """One for each request of a client."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._replies = dialect, dialect.replies
        self._retries = self._recalls = self._loads = 0
        self.events: list[LoggedEvent] = []

    def judge(self, rewrite: Rewrite, reply: Json) -> Round | Delivery:
        turn, job = self._replies.turn(reply), rewrite.job
        recalls = [call for call in turn.calls if rewrite.draft and call.name == RECALL_TOOL]
        loads = [call for call in turn.calls if rewrite.offer and call.name == LOAD_TOOL]
        denied = {
            call: found
            for call in turn.calls
            if call not in (*recalls, *loads) and (found := self._denials(rewrite, call))
        }
        if denied:
            return self._denied(rewrite, reply, turn, denied)
        if rewrite.offer and any(map(rewrite.offer.lacks, turn.calls)):
            return self._not_loaded(rewrite, reply, turn)
        if recalls or loads:
            return self._served(rewrite, reply, turn, recalls, loads)
        if not (turn.calls or turn.paused or job.request.compacts):
            is_answer = not (job.wants_summary or turn.partial)
            found = list(breaches_by_reply(job.route.policy.rules, turn.text, is_answer=is_answer))
            if breaches := self._enforced(rewrite, found, "the final reply", "check"):
                return self._failed(rewrite, reply, turn, breaches)
        return Delivery(reply, turn.items)

    def _denials(self, rewrite: Rewrite, call: Call) -> list[Breach]:
        found = list(breaches_by_call(rewrite.job.route.policy.rules, call))
        return self._enforced(rewrite, found, f"the call {call.name} {call.arguments[:200]}", "denial")

    def _enforced(self, rewrite: Rewrite, breaches: list[Breach], what: str, kind: str) -> list[Breach]:
        """Logs each breach, and returns those that withhold."""
        enforced = [b for b in breaches if rewrite.job.is_governed and not b.rule.log_only]
        for breach in breaches:
            how = "could not be checked against" if breach.unchecked else "breaks"
            outcome = "withheld" if breach in enforced else "logged only"
            self._log(rewrite, kind, f"{outcome}: {what} {how} the rule: {breach.rule.text}")
        return enforced

    def _denied(
        self, rewrite: Rewrite, reply: Json, turn: Turn, denied: dict[Call, list[Breach]]
    ) -> Round | Delivery:
        """No call of the reply is run, since the others may count on the one that was denied."""
        answers = [
            (call, _told("this call was not run", denied[call]) if call in denied else _NOT_RUN)
            for call in turn.calls
        ]
        if self._may_retry(rewrite) and (answer := self._replies.results(turn, answers)):
            return Round(turn.items, answer)
        breaches = [breach for found in denied.values() for breach in found]
        return self._given_up(rewrite, reply, answers, _told("the model's call was withheld", breaches))

    def _failed(self, rewrite: Rewrite, reply: Json, turn: Turn, breaches: list[Breach]) -> Round | Delivery:
        if self._may_retry(rewrite):
            demand = _told("your reply was not delivered", breaches) + "\n" + mark("write it again, in full")
            return Round(turn.items, [self._dialect.says("user", demand)])
        return self._given_up(
            rewrite, reply, (), _told("the model's reply was withheld", breaches), mute=True
        )

    def _not_loaded(self, rewrite: Rewrite, reply: Json, turn: Turn) -> Round | Delivery:
        """The model has guessed at the arguments. No call is run, since the others may count on that one."""
        self._loads += 1
        if self._loads <= rewrite.job.route.policy.rounds.loads:
            given = dict(self._loaded(rewrite, turn.calls))
            answers = [(call, given.get(call, _WAITS)) for call in turn.calls]
            if answer := self._replies.results(turn, answers):
                return Round(turn.items, answer)
        refusals = [(call, _WAITS) for call in turn.calls]
        notice = mark("the model called a tool whose schema it had not loaded, and the call was withheld")
        return self._given_up(rewrite, reply, refusals, notice)

    def _served(
        self, rewrite: Rewrite, reply: Json, turn: Turn, recalls: list[Call], loads: list[Call]
    ) -> Round | Delivery:
        """Answers the calls of the proxy's own tools."""
        own = [call for call in turn.calls if call in (*recalls, *loads)]
        alone, limits = len(own) == len(turn.calls), rewrite.job.route.policy.rounds
        self._recalls += bool(recalls)
        self._loads += bool(loads)
        if alone and (self._recalls > limits.recalls or self._loads > limits.loads):
            kind, what = ("loads", "tools") if self._loads > limits.loads else ("recalls", "archived text")
            refusals = [(call, mark(f"no more {kind} for this request")) for call in own]
            return self._given_up(
                rewrite, reply, refusals, mark(f"the model kept asking for {what}, and was stopped")
            )
        given = dict([*self._recalled(rewrite, recalls), *self._loaded(rewrite, loads)])
        answers = [(call, given[call]) for call in own]
        answer = self._replies.results(turn, answers)
        # The client's own calls go on to it, and the model gets all the results with its next request.
        return (
            Round(turn.items, answer)
            if alone
            else Delivery(self._replies.amended(reply, without=own), turn.items + answer, answers)
        )

    def _loaded(self, rewrite: Rewrite, calls: Sequence[Call]) -> list[tuple[Call, str]]:
        answers = rewrite.offer.answers(calls) if rewrite.offer else []
        for call, text in answers:
            self._log(rewrite, "load", f"answered a call of {call.name} with {text}")
        return answers

    def _recalled(self, rewrite: Rewrite, recalls: list[Call]) -> list[tuple[Call, str]]:
        draft, policy = rewrite.draft, rewrite.job.route.policy
        if draft is None or not recalls:
            return []
        allowance = min(policy.recall.page_tokens, int(draft.room.size * _ROOM_FOR_PAGES) // len(recalls))
        last = (
            "\n" + mark("that was the last recall before your next step")
            if self._recalls == policy.rounds.recalls
            else ""
        )
        answers = [(call, recall_tool.answer(draft, call.arguments, allowance) + last) for call in recalls]
        for call, text in answers:
            self._log(rewrite, "recall", f"answered {call.arguments[:200]} with {draft.count(text):,} tokens")
        return answers

    def _may_retry(self, rewrite: Rewrite) -> bool:
        self._retries += 1
        return self._retries <= rewrite.job.route.policy.rounds.retries

    def _given_up(
        self,
        rewrite: Rewrite,
        reply: Json,
        answers: Sequence[tuple[Call, str]],
        notice: str,
        *,
        mute: bool = False,
    ) -> Delivery:
        self._log(rewrite, "refusal", f"the client was told: {notice}")
        amended = self._replies.amended(
            reply, without=[call for call, _ in answers], adding=notice, mute=mute
        )
        return Delivery(amended, self._replies.turn(amended).items, answers)

    def _log(self, rewrite: Rewrite, kind: str, reason: str) -> None:
        self.events.append(LoggedEvent(rewrite.turn + 1, "rounds", kind, printable(reason)))


def _told(what: str, breaches: Sequence[Breach]) -> str:
    causes = {
        b.rule.text: "it could not be checked against" if b.unchecked else "it breaks" for b in breaches
    }
    return "\n".join(f"{mark(f'{what}, because {cause} this rule')} {text}" for text, cause in causes.items())
