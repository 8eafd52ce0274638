"""Inner rounds: decides of each reply whether the client gets it, or the proxy answers it and asks again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graticule.core.conversation import Call
from graticule.core.marks import RECALL_TOOL, mark
from graticule.engine.guards import Breach, breaches_by_call, breaches_by_reply
from graticule.engine.job import Rewrite, Round
from graticule.engine.rows import printable
from graticule.stages import lookup
from graticule.store.records import Happening
from graticule.wire.dialect import Dialect
from graticule.wire.replies import Turn
from graticule.wire.request import Json

_ROOM_FOR_PAGES = 0.3
_NOT_RUN = mark(
    "not run, because another call of the same reply was denied; make it again if you still need it"
)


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
        self._retries = self._recalls = 0
        self.events: list[Happening] = []

    def judge(self, rewrite: Rewrite, reply: Json) -> Round | Delivery:
        turn, job = self._replies.turn(reply), rewrite.job
        recalls = [call for call in turn.calls if rewrite.draft and call.name == RECALL_TOOL]
        denied = {
            call: found
            for call in turn.calls
            if call not in recalls and (found := self._denials(rewrite, call))
        }
        if denied:
            return self._denied(rewrite, reply, turn, denied)
        if recalls:
            return self._recalled(rewrite, reply, turn, recalls)
        if not (turn.calls or turn.paused or job.request.compacts):
            found = list(breaches_by_reply(job.route.policy.rules, turn.text, is_summary=job.wants_summary))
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

    def _recalled(self, rewrite: Rewrite, reply: Json, turn: Turn, recalls: list[Call]) -> Round | Delivery:
        assert rewrite.draft is not None
        draft, policy = rewrite.draft, rewrite.job.route.policy
        alone, self._recalls = len(recalls) == len(turn.calls), self._recalls + 1
        if alone and self._recalls > policy.rounds.recalls:
            refusals = [(call, mark("no more recalls for this request")) for call in recalls]
            return self._given_up(
                rewrite, reply, refusals, mark("the model kept asking for archived text, and was stopped")
            )
        allowance = min(policy.recall.page_tokens, int(draft.room.size * _ROOM_FOR_PAGES) // len(recalls))
        last = (
            "\n" + mark("that was the last recall before your next step")
            if self._recalls == policy.rounds.recalls
            else ""
        )
        answers = [(call, lookup.answer(draft, call.arguments, allowance) + last) for call in recalls]
        for call, text in answers:
            self._log(rewrite, "recall", f"answered {call.arguments[:200]} with {draft.count(text):,} tokens")
        answer = self._replies.results(turn, answers)
        # The client's own calls go on to it, and the model gets all the results with its next request.
        return (
            Round(turn.items, answer)
            if alone
            else Delivery(self._replies.amended(reply, without=recalls), turn.items + answer, answers)
        )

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
        self.events.append(Happening(rewrite.turn + 1, "rounds", kind, printable(reason)))


def _told(what: str, breaches: Sequence[Breach]) -> str:
    causes = {
        b.rule.text: "it could not be checked against" if b.unchecked else "it breaks" for b in breaches
    }
    return "\n".join(f"{mark(f'{what}, because {cause} this rule')} {text}" for text, cause in causes.items())
