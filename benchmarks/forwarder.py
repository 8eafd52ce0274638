"""The floor for any proxy: reads a request, sends it on, and relays the reply.

python benchmarks/forwarder.py PORT ORIGIN
"""

import sys

import aiohttp
from aiohttp import web


async def application(origin):
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def forward(request):
        headers = {"content-type": "application/json"}
        async with session.post(origin + request.path, data=await request.read(), headers=headers) as reply:
            response = web.StreamResponse(status=reply.status, headers={"content-type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    app = web.Application(client_max_size=1 << 27)
    app.router.add_post("/{path:.*}", forward)
    return app


if __name__ == "__main__":
    web.run_app(
        application(sys.argv[2]), host="127.0.0.1", port=int(sys.argv[1]), print=None, access_log=None
    )
