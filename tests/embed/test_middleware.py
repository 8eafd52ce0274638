import threading
from contextlib import contextmanager

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

import graticule
from graticule.server.hosting import listen
from tests.providers.answers import sse
from tests.providers.fake import Agent, Provider
from tests.providers.formats import DIALECTS, PATHS
from tests.providers.sdks import sdk
from tests.servers import Proxy


@contextmanager
def served(provider, data):
    def endpoint(dialect):
        async def answer(request):
            whole, events = provider.answer(dialect, body := await request.json())
            if body.get("stream"):
                return StreamingResponse(map(sse, events), media_type="text/event-stream")
            return JSONResponse(whole)

        return Route(PATHS[dialect], answer, methods=["POST"])

    routes = [*map(endpoint, DIALECTS), Route("/v1/models", lambda _: JSONResponse({"data": []}))]
    app = Starlette(routes=routes, middleware=[Middleware(graticule.Middleware, budget=3000, data_dir=data)])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with listen("127.0.0.1", 0) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield Proxy(listener.getsockname()[1], data)
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.parametrize(("dialect", "stream"), [("chat", False), ("messages", True), ("responses", True)])
def test_an_application_behind_the_middleware_gets_bounded_requests(tmp_path, dialect, stream):
    provider = Provider()
    with served(provider, tmp_path / "data") as app, sdk(dialect, app.url, stream=stream) as post:
        Agent(dialect, post).work(24)
        assert app.request("GET", "/v1/models").json == {"data": []}

    provider.assert_bounded(dialect, 3000)
    assert [record["status"] for record in app.records()] == [200] * 24
