"""Hashes what is forwarded and logged for recorded conversations: python -m benchmarks.fingerprints FILES

Run it before and after a change that should move no byte, and compare the output. Each file goes through the
default policy in Chat, and through one other pairing of policy and dialect, taken in turn.
"""

import gzip
import json
import sys
from hashlib import sha256
from itertools import cycle, product
from pathlib import Path

import msgspec

from graticule.core.policy import Policy
from tests.chats import Session, prefixes, preset
from tests.providers.formats import DIALECTS, in_dialect

BUDGETS = (16_000, 7000, 3000)
EVERY = 7
"""One request in so many is hashed. Each depends on all before it, since the rewrite is a fold."""
SHORT = 160
"""Messages, for the other pairing: some policies collect on every turn."""
OPTIONS = {
    "claims": {"enabled": True},
    "loops": {"enabled": True},
    "rules": [{"text": "Be brief."}],
    "pins": [{"pattern": "(?i)cancel|todo"}],
    "reminders": [{"text": "Look at the plan.", "turns": 9}],
    "tools": {"*ash*": {"ttl": 1, "unread_tokens": 900}},
}


def fingerprint(messages, policy, dialect):
    length = len(json.dumps(messages)) // 4
    budget = next((budget for budget in BUDGETS if 2 * budget < length), BUDGETS[-1])
    session, running = Session(budget, policy, dialect=dialect), sha256()
    for request in prefixes(messages)[::-EVERY][::-1]:
        result = session.rewrite(in_dialect(dialect, request))
        record = result.record
        log = record.action, record.tokens_after, record.cached_after, record.events, result.transaction.rows
        running.update(result.body + msgspec.json.encode(log))
    return running.hexdigest()[:16]


def main():
    policies = {name: preset(name) for name in ("default", "chat", "governed", "lean", "off", "strict")}
    policies["options"] = msgspec.convert(OPTIONS, Policy)
    for path, (name, dialect) in zip(map(Path, sys.argv[1:]), cycle(product(policies, DIALECTS))):
        messages = json.loads(gzip.decompress(path.read_bytes()))["messages"]
        for run in (messages, "default", "chat"), (messages[:SHORT], name, dialect):
            try:
                found = fingerprint(run[0], policies[run[1]], run[2])
            except (
                Exception
            ) as error:  # A refusal, or a recording that a dialect cannot spell, is a result too.
                found = type(error).__name__
            print(path.name, *run[1:], found, flush=True)


if __name__ == "__main__":
    main()
