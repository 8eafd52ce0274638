"""A model server that answers at once, or streams as many chunks as the request asks for.

python benchmarks/upstream.py PORT
"""

import asyncio
import json
import re
import sys
from bisect import bisect
from itertools import pairwise

from aiohttp import web

BASE = {"id": "c", "created": 0, "model": "gpt-4o"}
USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
SEEN = []


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return (
        f"data: {json.dumps({**BASE, 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n".encode()
    )


def shared(one, other):
    return bisect(range(1, len(one) + 1), False, key=lambda size: one[:size] != other[:size])


async def traffic(_):
    """Since it was last asked: the bytes that a prompt cache of the request before would hold, and the rest."""
    bodies, SEEN[:] = list(SEEN), SEEN[-1:]
    cached = sum(shared(*pair) for pair in pairwise(bodies))
    return web.json_response({"cached": cached, "uncached": sum(map(len, bodies[1:])) - cached})


async def answer(request):
    SEEN[:] = [*SEEN[-100:], data := await request.read()]
    asked = re.search(rb"Stream (\d+) chunks, (\d+) ms apart", data[:2000])
    if not asked:
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}
        return web.json_response({**BASE, "object": "chat.completion", "choices": [choice], "usage": USAGE})
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for n in range(int(asked[1])):
        await response.write(chunk({"content": f"word {n} "}))
        await asyncio.sleep(int(asked[2]) / 1000)
    await response.write(chunk({}, "stop") + b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 27)
    app.router.add_post("/{path:.*}", answer)
    app.router.add_get("/traffic", traffic)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, access_log=None, backlog=2048)
