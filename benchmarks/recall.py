"""How often a question about an earlier turn of a long plain chat finds that turn in the prompt.

    python benchmarks/recall.py FILES... [--budget 4000] [--policy default]

The chats are the spoken turns of the given conversations, joined until each has 20,000 tokens.
The questions are generated: three of the turn's longer words, and one from another turn to
stand for the words that a person would choose differently. Most are worded as requests.
"""

import argparse
import json
import random
import re
from pathlib import Path

from graticule import tokens
from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.evaluate.recordings import files_in, read_bodies
from graticule.settings.routes import Flags, Routes
from graticule.wire.chat import Chat

CHAT_TOKENS = 20_000
QUESTIONS = 100
WORDINGS = [
    "What was said about {}?",
    "Remind me of the {} part",
    "Go back to the {} thing.",
    "Repeat the bit on {} please.",
    "Write a short note on {}.",
]


def chats(paths, parser):
    turns, size = [], 0
    for body in (body for path in files_in(paths) for _, body in read_bodies(path)):
        for message in parser.parse(body).history:
            expected = "assistant" if len(turns) % 2 else "user"
            if message.role == expected and message.text.strip() and message.tokens < 120:
                turns.append({"role": expected, "content": message.text.strip()})
                size += message.tokens
            if size > CHAT_TOKENS and len(turns) % 2 == 0:
                yield turns
                turns, size = [], 0


def words(turn):
    return list(dict.fromkeys(re.findall(r"[^\W\d_]{5,}", turn["content"])))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("files", nargs="+", type=Path)
    arguments.add_argument("--budget", type=int, default=4000)
    arguments.add_argument("--policy", default="default")
    options = arguments.parse_args()
    route = Routes(Flags(policy=options.policy, budget=options.budget)).route("")
    parser, rewriter, rng = Chat(tokens.count), Rewriter(), random.Random(0)
    asked = found = 0
    for turns in chats(options.files, parser):
        wordy = [turn for turn in turns if len(words(turn)) >= 3]
        for turn in rng.sample(wordy, min(QUESTIONS, len(wordy))):
            topic = [*rng.sample(words(turn), 3), rng.choice(words(rng.choice(wordy)))]
            question = {"role": "user", "content": rng.choice(WORDINGS).format(" ".join(topic))}
            request = parser.parse(json.dumps({"model": "m", "messages": [*turns, question]}).encode())
            prompt = "\n".join(
                message.text for message in parser.parse(rewriter(Job(request, route)).body).history
            )
            asked, found = asked + 1, found + (turn["content"] in prompt)
    print(f"{found} of {asked} questions found their turn: {found / max(1, asked):.0%}")


if __name__ == "__main__":
    main()
