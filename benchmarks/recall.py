"""How often a question about earlier turns of a long plain chat finds those turns in the prompt.

    python benchmarks/recall.py FILES... [--locomo] [--budget 4000] [--policy default]

With --locomo the files are in the format of LoCoMo's data/locomo10.json, which marks the turns
that answer each question. Its adversarial questions have no answer, and are left out.

Otherwise the chats are the spoken turns of recorded conversations, joined until each has 20,000
tokens. Their questions are generated: three of the turn's longer words, and one from another turn
to stand for the words that a person would choose differently. Most are worded as requests.
"""

import argparse
import json
import random
import re
from itertools import count, takewhile
from pathlib import Path
from statistics import mean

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
ADVERSARIAL = 5


def recorded_chats(paths, parser):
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


def generated_questions(paths, parser):
    """Each is a chat, a question, and the texts that answer it."""
    rng = random.Random(0)
    for turns in recorded_chats(paths, parser):
        wordy = [turn for turn in turns if len(words(turn)) >= 3]
        for turn in rng.sample(wordy, min(QUESTIONS, len(wordy))):
            topic = [*rng.sample(words(turn), 3), rng.choice(words(rng.choice(wordy)))]
            yield turns, rng.choice(WORDINGS).format(" ".join(topic)), [turn["content"]]


def locomo_chat(conversation):
    """The first speaker is the user. Each turn names its speaker, and each session opens with its date."""
    turns, texts = [], {}
    for session in takewhile(conversation.__contains__, (f"session_{n}" for n in count(1))):
        date = f"[{conversation[f'{session}_date_time']}] "
        for turn in conversation[session]:
            texts[turn["dia_id"]] = text = turn["text"].strip()
            picture = f" [shares {turn['blip_caption']}]" if "blip_caption" in turn else ""
            role = "user" if turn["speaker"] == conversation["speaker_a"] else "assistant"
            turns.append({"role": role, "content": f"{date}{turn['speaker']}: {text}{picture}"})
            date = ""
    if turns[-1]["role"] == "user":
        turns.append({"role": "assistant", "content": "I see."})
    return turns, texts


def locomo_questions(paths):
    for sample in (sample for path in paths for sample in json.loads(path.read_bytes())):
        turns, texts = locomo_chat(sample["conversation"])
        for question in sample["qa"]:
            ids = re.findall(r"D\d+:\d+", " ".join(question["evidence"]))
            evidence = [texts[turn] for turn in ids if turn in texts]
            if evidence and question["category"] != ADVERSARIAL:
                yield turns, question["question"], evidence


def main():
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    arguments.add_argument("files", nargs="+", type=Path)
    arguments.add_argument("--locomo", action="store_true")
    arguments.add_argument("--budget", type=int, default=4000)
    arguments.add_argument("--policy", default="default")
    options = arguments.parse_args()
    route = Routes(Flags(policy=options.policy, budget=options.budget)).route("")
    parser, rewriter = Chat(tokens.count), Rewriter()
    files = options.files
    questions = locomo_questions(files) if options.locomo else generated_questions(files, parser)
    results = []
    for turns, question, evidence in questions:
        messages = [*turns, {"role": "user", "content": question}]
        request = parser.parse(json.dumps({"model": "m", "messages": messages}).encode())
        forwarded = parser.parse(rewriter(Job(request, route)).body).history
        prompt = " ".join(word for message in forwarded for word in message.text.split())
        results.append([" ".join(text.split()) in prompt for text in evidence])
    if not results:
        arguments.error("the files hold no long chat with questions")
    found, wanted = sum(map(sum, results)), sum(map(len, results))
    print(f"{len(results)} questions found {mean(map(mean, results)):.1%} of their turns on average")
    print(f"{found} of {wanted} turns in all: {found / wanted:.1%}")


if __name__ == "__main__":
    main()
