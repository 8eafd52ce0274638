"""What briefs add to the bill of recorded conversations: python -m benchmarks.briefs --budget 32000 FILES

No model is called. Each brief is filler of the given size, and is ready before the next request. Cache reads cost
0.1 of plain input, writes 1.25 and output 5, and the cache never expires.
"""

import argparse
import gzip
import json
from collections import Counter
from pathlib import Path

from graticule.core.policy import BriefSettings, Policy
from graticule.engine.job import Job
from graticule.engine.memory.calls import call_for
from graticule.engine.rewriter import Rewriter
from graticule.prices import UNKNOWN as PRICE
from graticule.settings.routes import Route
from graticule.wire.replies import Usage
from tests.chats import prefixes


def cost(tokens, cached):
    return PRICE.weigh(tokens, cached, tokens - cached)


def replay(recording, route, brief_tokens):
    rewriter, sums, asked_at = Rewriter(), Counter(), 0
    chat = rewriter.dialects["chat"]
    for number, messages in enumerate(prefixes(recording["messages"])):
        request = chat.parse(json.dumps({**recording, "model": "recorded", "messages": messages}).encode())
        rewrite = rewriter(Job(request, route, sees_reply=True))
        record = rewrite.record
        sums["no proxy"] += cost(record.tokens_before, record.cached_before)
        sums["requests"] += cost(record.tokens_after, record.cached_after)
        sums["collections"] += record.action == "collected"
        sums["over budget"] += record.tokens_after > route.budget
        if any(event.kind == "brief" for event in record.events):
            sums["briefs used"] += 1
            sums["used within two requests"] += number - asked_at <= 2
        if commission := rewrite.commission:
            call, size = (
                call_for(rewrite, commission, rewriter.dialects).record,
                min(brief_tokens, commission.size),
            )
            reply = chat.replies.plain("brief", "recorded", " ".join(["fact"] * size), Usage(0, size, 0))
            rewriter.journal.remember(commission.accepted(chat.replies, reply))
            sums["briefs"] += 1
            sums["over budget"] += call.tokens_after > route.budget
            sums["brief input"] += cost(call.tokens_after, call.cached_after)
            sums["brief input, uncached"] += cost(call.tokens_after, 0)
            sums["brief output"] += PRICE.output * size
            asked_at = number
    return sums


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="gzipped Chat request bodies")
    parser.add_argument("--budget", type=int, required=True)
    parser.add_argument("--brief-tokens", type=int, default=1500)
    arguments = parser.parse_args()
    recordings = [json.loads(gzip.decompress(path.read_bytes())) for path in arguments.files]
    for name, policy in (("default", Policy()), ("briefed", Policy(brief=BriefSettings()))):
        route = Route("", policy, arguments.budget)
        sums = sum((replay(recording, route, arguments.brief_tokens) for recording in recordings), Counter())
        bill = sums["requests"] + sums["brief input"] + sums["brief output"]
        print(f"{name}: {bill / sums['no proxy']:.1%} of the bill with no proxy")
        for key in ("over budget", "collections", "briefs", "briefs used", "used within two requests"):
            print(f"  {key}: {sums[key]}")
        for key in ("brief input", "brief output", "brief input, uncached"):
            print(f"  {key}: {sums[key] / bill:.1%} of this bill")


if __name__ == "__main__":
    main()
