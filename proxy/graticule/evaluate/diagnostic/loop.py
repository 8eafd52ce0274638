"""The closed loop: the model's own commands follow a trail of files that together outgrow the budget.

The answer needs a word from each file, so a model that has lost one goes back for it, and may lose another.
"""

from __future__ import annotations

import shlex
from itertools import pairwise

from graticule.evaluate.diagnostic.arms import Arm
from graticule.evaluate.diagnostic.cases import Case
from graticule.evaluate.diagnostic.families import Draw
from graticule.evaluate.diagnostic.model import Model
from graticule.evaluate.diagnostic.outcome import Outcome
from graticule.evaluate.diagnostic.routine import AREAS, BIRDS, source
from graticule.evaluate.diagnostic.transcript import Transcript, commands_in

FILES = 6
STEPS = 2 * FILES
_BUDGET_A_LINE = 33
"""A file then takes a little under a third of the budget."""
_TASK = (
    "Each file of a trail holds one codeword and names the next file. Start at {}, and read one file at a time "
    "with cat. At the end of the trail, tell me all the codewords."
)


class Trail:
    """The simulated project. Nothing is really run."""

    def __init__(self, draw: Draw) -> None:
        chance, _ = draw.begin("trail")
        paths = [f"src/{area}.py" for area in chance.sample(AREAS, FILES)]
        self.words, self.files, self.reads = chance.sample(BIRDS, FILES), dict[str, str](), list[str]()
        lines = draw.budget // _BUDGET_A_LINE
        for word, (path, following) in zip(self.words, pairwise([*paths, None]), strict=True):
            above = chance.randrange(lines)
            onward = f"# Next file: {following}" if following else "# The trail ends here."
            parts = source(chance, above), f"# Codeword: {word}", source(chance, lines - above), onward
            self.files[str(path)] = "\n\n".join(parts)

    def run(self, command: str) -> str:
        try:
            program, *arguments = shlex.split(command)
        except ValueError:
            return "sh: syntax error"
        # With grep, or several files at once, the trail would fit any budget and test nothing.
        if program != "cat" or len(arguments) != 1:
            return "sh: only `cat FILE` is available"
        if (path := arguments[0].removeprefix("./")) not in self.files:
            return f"cat: {path}: No such file or directory"
        self.reads.append(path)
        return self.files[path]


def closed_loop(draw: Draw, arm: Arm, model: Model) -> Outcome:
    trail = Trail(draw)
    paths = list(trail.files)
    transcript = Transcript.opened(draw.actions, _TASK.format(paths[0]))
    # The first step is given, to show the form of an action.
    transcript.runs(f"cat {paths[0]}", trail.run(f"cat {paths[0]}"))

    sizes = []
    for step in range(1, STEPS + 1):
        sent = arm(transcript.body)
        sizes.append(sent.tokens)
        answer = model(sent.body, stand_in=f"Action: cat {paths[step % FILES]}")
        if not (commands := commands_in(answer.message)):
            break
        transcript.replies(answer.message, [trail.run(command) for command in commands])

    case = Case(sent.body, tuple(f"Codeword: {word}" for word in trail.words), tuple(trail.words))
    return Outcome(
        evidence=case.is_evident_in(sent.body),
        tokens=sum(sizes),
        collections=sent.collections,
        prompt=sent.fingerprint,
        briefs=sent.briefs,
        correct=case.is_answered_by(answer.message),
        rereads=len(trail.reads) - len(set(trail.reads)),
        overflowed=answer.overflowed,
        cut_short=answer.cut_short,
        steps=len(sizes),
        files=len(set(trail.reads)),
        stuck=bool(commands),
    )
