"""Conversations in the shapes that real agents give them."""

import json
import random

from tests import chats

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
RULE = "Never edit anything under vendor/."
REQUEST = "Make the importer accept quoted commas."
OPENING = (
    "<system-reminder>\nContents of CLAUDE.md:\nRun make lint before each commit.\n</system-reminder>\n/mode"
)
TODOS = [{"content": "Reproduce the comma bug", "status": "completed"}, {"content": "Patch the tokenizer", "status": "in_progress"}]  # fmt: skip


def numbered(text):
    """As Claude Code shows a file."""
    return "\n".join(f"{n:6}→{line}" for n, line in enumerate(text.split("\n"), 1))


def prose(rng):
    return " ".join(
        f"The {' '.join(rng.sample(chats.WORDS, 5))} takes {rng.randrange(999)} ms." for _ in range(9)
    )


def coding(seed=0, turns=24):
    """A slash command, a request, a rule and a remark; then reads, runs and edits, and questions about old ones."""
    rng = random.Random(seed)
    history = [chats.system(), chats.user(OPENING), *chats.says(REQUEST), *chats.says(RULE)]
    history += chats.step("Todos have been modified successfully.", tool="TodoWrite", todos=TODOS)
    history += chats.says("That is fine, carry on.")
    for n in range(turns):
        own, old = 100 * seed + n, chats.source(100 * seed + 5 * rng.randrange(n // 10 + 1)).split("\n")
        history += [
            chats.step(numbered(chats.source(own)), tool="Read", file_path=f"/src/module_{n}.py"),
            chats.step(chats.log(own), f"job {own} is done", say=prose(rng), command=f"./job --run {n}"),
            chats.step("The file was updated.", tool="Edit", file_path="/src/a.py", old_string="\n".join(old[:3]), new_string="pass"),
            chats.step(json.dumps({"output": chats.log(own, 12), "metadata": {"exit_code": 0}}), command=f"./check {n}"),
            chats.says(f"What does {old[4].split()[1].partition('(')[0]} return?"),
        ][n % 5]  # fmt: skip
    return history
