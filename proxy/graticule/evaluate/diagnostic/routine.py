"""The routine work that buries what a task will ask about. It has errors, settings and requests of its own."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from graticule.evaluate.diagnostic.transcript import Actions, Transcript

AREAS = (
    "billing", "search", "ledger", "mailer", "uploads", "gateway", "reports", "sessions", "catalog", "audit",
)  # fmt: skip
SETTINGS = (
    "pool_size", "batch_limit", "retry_delay", "cache_ttl", "queue_depth", "max_upload", "idle_timeout",
)  # fmt: skip
BIRDS = (
    "heron", "finch", "raven", "stork", "robin", "egret", "crane", "eagle", "falcon", "pigeon", "magpie", "parrot",
)  # fmt: skip
"""Names for what a task asks about: easy to copy, and with no meaning to guess by."""
_VERBS = ("load", "parse", "merge", "flush", "render", "check", "encode", "split", "fetch", "store")
_NOUNS = ("order", "token", "record", "batch", "header", "invoice", "cursor", "payload", "entry", "window")
_REMARKS = (
    "The {area} code was written in a hurry, so expect some mess there.",
    "Sorry, I was in a meeting about {area}. I am back now.",
    "Please don't reformat the {area} files, the diffs get unreadable.",
    "I think Dana looked at {area} last spring, but she never wrote it up.",
)
# With one stock phrase for each of these, a small model learns to answer everything with it.
_PAUSES = ("Any questions so far?", "What would you like to know?", "Do you need anything from that?")
_NODS = ("Understood.", "Noted.", "All right.", "Thanks, good to know.")
_NUDGES = ("Go on.", "Carry on.", "Keep looking.", "Next, please.")
_TASK = "Help me review this project before the release. Look around; I will have questions as we go."
_MOST_LINES = 60


class Story(Transcript):
    """A transcript that can be padded to a size. A longer one of the same seed extends a shorter one."""

    def __init__(self, actions: Actions, seed: str, budget: int) -> None:
        super().__init__(actions, Transcript.opened(actions, _TASK).messages)
        self._chance = Random(f"routine {seed}")
        # Outputs scale with the budget, so that a window always holds several.
        self._lines = min(_MOST_LINES, max(4, budget // 100))

    def runs(self, command: str, output: str) -> None:
        if self.messages[-1]["role"] == "assistant":
            self.says("user", self._chance.choice(_NUDGES))
        super().runs(command, output)

    def asks(self, text: str) -> None:
        """The user speaks only once the model has, since many templates need the roles to alternate."""
        if self.messages[-1]["role"] != "assistant":
            self.says("assistant", self._chance.choice(_PAUSES))
        self.says("user", text)

    def interjects(self, text: str, answer: str | None = None) -> None:
        self.asks(text)
        self.says("assistant", answer or self._chance.choice(_NODS))

    def works_until(self, size: float) -> None:
        chance = self._chance
        while self.size < size:
            area, lines = chance.choice(AREAS), chance.randint(self._lines // 2, self._lines)
            chore = chance.choice(_CHORES)(chance, area, lines)
            self.runs(chore.command, chore.output)
            if (roll := chance.random()) < 0.15:
                self.interjects(chance.choice(_REMARKS).format(area=area))
            elif roll < 0.35:
                self.interjects(chore.question, chore.answer)


class _Chore(NamedTuple):
    command: str
    output: str
    question: str
    answer: str


def log_event(chance: Random, area: str) -> str:
    return chance.choice((
        f"INFO {chance.choice(_VERBS)} {chance.choice(_NOUNS)} took {chance.randint(2, 900)} ms",
        f"INFO served /{area}/{chance.choice(_NOUNS)} with status 200",
        f"DEBUG {chance.choice(_NOUNS)} cache holds {chance.randint(10, 99)} items",
        f"WARN slow {chance.choice(_NOUNS)} query, will retry",
    ))  # fmt: skip


def listed(settings: Mapping[str, object]) -> str:
    return "\n".join(f"{key} = {value}" for key, value in settings.items())


def clock(second: int) -> str:
    return f"{9 + second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"


def source(chance: Random, lines: int) -> str:
    def function() -> str:
        noun, other = chance.sample(_NOUNS, 2)
        return (
            f"def {chance.choice(_VERBS)}_{noun}({noun}, limit={chance.randint(2, 64)}):\n"
            f"    return {chance.choice(_VERBS)}_{other}({noun}.{other})[:limit]"
        )

    return "\n\n".join(function() for _ in range(max(1, lines // 2)))


def _read_source(chance: Random, area: str, lines: int) -> _Chore:
    command = f"cat src/{area}/{chance.choice(_NOUNS)}_{chance.choice(_VERBS)}.py"
    text = source(chance, lines)
    first = text.removeprefix("def ").partition("(")[0]
    return _Chore(command, text, "Which function comes first there?", f"The first function is {first}.")


def _read_log(chance: Random, area: str, lines: int) -> _Chore:
    start = chance.randrange(3000)
    text = "\n".join(f"{clock(start + i)} {log_event(chance, area)}" for i in range(lines))
    return _Chore(f"tail logs/{area}.log", text, "When does that log start?", f"It starts at {clock(start)}.")


def _read_settings(chance: Random, area: str, lines: int) -> _Chore:
    values = {key: chance.randint(10, 99) for key in chance.sample(SETTINGS, min(lines, len(SETTINGS)))}
    command, key = f"cat examples/{area}_{chance.choice(_VERBS)}.conf", chance.choice(list(values))
    return _Chore(command, listed(values), f"What is {key} in that example?", f"{key} is {values[key]}.")


def _run_tests(chance: Random, area: str, lines: int) -> _Chore:
    verdicts = chance.choices(("PASSED", "FAILED"), (9, 1), k=lines)
    rows = [f"test_{chance.choice(_VERBS)}_{chance.choice(_NOUNS)} {verdict}" for verdict in verdicts]
    passed = verdicts.count("PASSED")
    text = "\n".join([*rows, f"{passed} passed, {lines - passed} failed"])
    return _Chore(f"pytest -v tests/{area}", text, "How many tests passed?", f"{passed} tests passed.")


_CHORES = (_read_source, _read_source, _read_log, _read_settings, _run_tests)
