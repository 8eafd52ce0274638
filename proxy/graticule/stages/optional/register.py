"""Claims: typed statements with their source, each linked to those that it replaces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from graticule.clients.output import unwrapped
from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.distill.statements import (
    FAILED,
    PASSED,
    Kind,
    Statement,
    outcomes_in,
    rename_in,
    statement_in,
    supersedes,
)
from graticule.stages.classify.rules import FIRM, asserted, scored_sentences
from graticule.stages.classify.words import rule_sentences
from graticule.stages.select.ledger import has_failed
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import action_behind

Source = Literal["user", "model", "tool"]
_AUTHORITY: dict[Source, int] = {"tool": 0, "model": 1, "user": 2}
_CARRIED = 1000
_TESTS_A_RUN = 20
_READ_CHARACTERS = 200_000
_LOG_PREFIX = re.compile(r"^.{0,80}?[:\]] (?=(?:the|our|my) )", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Claim:
    id: int
    type: Kind
    subject: str
    quote: str
    source: Source
    turn: int
    handle: str
    statement: Statement = field(repr=False)
    run: bytes = field(default=b"", repr=False)
    """For an outcome, the command that gave it."""
    replaces: tuple[int, ...] = ()
    replaced_by: int | None = None
    disputes: tuple[int, ...] = ()
    """Claims that it conflicts with but cannot replace, since their source outranks its own."""


@dataclass(frozen=True)
class Claims:
    end: int = 0
    count: int = 0
    by_id: dict[int, Claim] = field(default_factory=dict)

    def updated(self, draft: Draft) -> Claims:
        register = _Register(draft, self)
        for position in range(self.end, draft.end):
            register.read(position)
        return Claims(draft.end, register.count, register.claims)

    def trimmed(self) -> Claims:
        """The user's are the last to be forgotten."""
        kept = sorted(self.by_id.values(), key=lambda claim: (claim.source == "user", claim.id))[-_CARRIED:]
        return replace(self, by_id={claim.id: claim for claim in sorted(kept, key=lambda claim: claim.id)})


def claims_in(draft: Draft) -> list[Claim]:
    """All of the conversation so far, whether or not the policy has them in the digest."""
    return list(Claims().updated(draft).by_id.values())


def stated_by_user(draft: Draft, position: int) -> Iterator[tuple[Statement, str]]:
    for sentence in asserted(rule_sentences(draft, position)):
        is_rule = sentence.score >= FIRM and sentence.stands_alone
        if statement := statement_in(sentence.text, is_rule=is_rule):
            yield statement, sentence.text


class _Register:
    def __init__(self, draft: Draft, earlier: Claims) -> None:
        self._draft, self.count, self.claims = draft, earlier.count, dict(earlier.by_id)
        self._current = {claim.id: claim for claim in self.claims.values() if claim.replaced_by is None}

    def read(self, position: int) -> None:
        draft = self._draft
        match draft.label(position).voice:
            case Voice.HUMAN:
                for statement, quote in stated_by_user(draft, position):
                    self._add(position, "user", statement, quote)
            case Voice.MODEL:
                self._read_reply(position)
            case Voice.OUTPUT:
                self._read_output(position)

    def _read_reply(self, position: int) -> None:
        """A model says much in passing, so its choices replace one another only where it says so."""
        for sentence in scored_sentences(self._draft.history[position].text, ()):
            found = statement_in(sentence.text, is_rule=False)
            if found and (found.kind == "decision" or found == rename_in(sentence.text)):
                self._add(position, "model", found._replace(subject=""), sentence.text)

    def _read_output(self, position: int) -> None:
        draft, action = self._draft, action_behind(self._draft, position)
        reading, failed = reading_of(draft, position), has_failed(draft, position)
        text = unwrapped(draft.history[position].text)[0][:_READ_CHARACTERS]
        if action and not failed and "git branch" in action.gist and (renamed := rename_in(action.gist)):
            self._add(position, "tool", renamed, action.gist)
        self._read_disputes(position, text)
        if not action or action.relays or not (reading.kind == "tests" or reading.exit_code is not None):
            return
        failures = 0
        for statement, line in outcomes_in(text) if reading.kind == "tests" else ():
            failures += statement.value == FAILED
            if statement.value == PASSED or failures <= _TESTS_A_RUN:
                self._add(position, "tool", statement, line, action.key)
        # An exit code of 0 says nothing of the tests in a pipeline, but their tally does.
        has_tests = any(
            c.run == action.key and c.statement.subject != action.key.hex() for c in self._current.values()
        )
        if reading.kind == "tests" or not has_tests:
            # A script may print an error and still exit with 0, which shows neither outcome.
            if not failed and reading.kind != "tests" and reading.decisive:
                return
            verdict = (
                reading.decisive.text.strip().rpartition("\n")[2][:120]
                if reading.decisive
                else reading.status
            )
            whole = Statement(
                "outcome", action.key.hex(), FAILED if failed or failures else PASSED, label=action.gist[:100]
            )
            self._add(position, "tool", whole, f"{action.gist[:100]} → {verdict}", action.key)

    def _read_disputes(self, position: int, text: str) -> None:
        """Of all that a tool may print, only what contradicts the user is worth a claim."""
        said = [
            c
            for c in self._current.values()
            if c.source == "user" and c.type == "fact" and c.statement.subject
        ]
        folded = text.casefold() if said else ""
        for claim in said:
            if (at := folded.find(f"{claim.subject.casefold()} is ")) >= 0:
                # Folding moves offsets, as ß becomes ss, and leaves the lines where they are.
                line = text.split("\n")[folded.count("\n", 0, at)].strip()
                found = statement_in(_LOG_PREFIX.sub("", line), is_rule=False)
                if found and supersedes(found, claim.statement):
                    self._add(position, "tool", found, line)

    def _add(self, position: int, source: Source, statement: Statement, quote: str, run: bytes = b"") -> None:
        all_passed = statement.value == PASSED and statement.subject == run.hex()
        current = self._current.values()
        rivals = [
            c for c in current
            if supersedes(statement, c.statement) or (all_passed and c.run == run and c.statement.value == FAILED)
        ]  # fmt: skip
        if statement.kind == "outcome":
            known = any(c.statement == statement for c in current)
            # A success is news only after a failure.
            if known or (statement.value == PASSED and not rivals):
                return
        self.count += 1
        replaced = tuple(c.id for c in rivals if _AUTHORITY[c.source] <= _AUTHORITY[source])
        for old in replaced:
            self.claims[old] = replace(self._current.pop(old), replaced_by=self.count)
        # A rename keeps the subject of what it renames, so that a later statement finds it.
        if not statement.subject and source == "user" and replaced:
            statement = statement._replace(subject=self.claims[replaced[0]].statement.subject)
        self.claims[self.count] = self._current[self.count] = Claim(
            id=self.count,
            type=statement.kind,
            subject=statement.label,
            quote=quote,
            source=source,
            turn=self._draft.item(position).turn,
            handle=self._draft.history[position].handle,
            statement=statement,
            run=run,
            replaces=replaced,
            disputes=tuple(c.id for c in rivals if c.id not in replaced),
        )
