"""A scripted upstream, and the real proxy as a process. Both listen on loopback."""

import http.client
import json
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryFile

from click.testing import CliRunner

from graticule.cli import main
from graticule.engine.storage import store_for
from graticule.server.app import create_app
from graticule.server.hosting import in_background
from graticule.settings.live import LiveRoutes

KEY = "sk-test-0123456789abcdef"
USAGE = {
    "prompt_tokens": 120,
    "completion_tokens": 3,
    "total_tokens": 123,
    "prompt_tokens_details": {"cached_tokens": 100},
}


def completion(message=None):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": message or {"role": "assistant", "content": "ok"},
    }
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [choice],
        "usage": USAGE,
    }


def chunk(delta=None, **extra):
    choices = [{"index": 0, "delta": delta, "finish_reason": None}] if delta else []
    body = {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": "m",
        "choices": choices,
        **extra,
    }
    return b"data: " + json.dumps(body, ensure_ascii=False).encode() + b"\n\n"


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_call(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.close_connection = True
        self.server.calls.append(self)
        with suppress(ConnectionError):
            self.server.script(self)

    do_GET = do_POST = do_DELETE = handle_call

    @property
    def json(self):
        return json.loads(self.body)

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, content_type="application/json", content_length=len(data), **headers)
        self.wfile.write(data)

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in {"connection": "close", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def begin_stream(self):
        self.begin(content_type="text/event-stream", transfer_encoding="chunked")

    def send(self, data):
        """Empty data ends the stream."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


@contextmanager
def scripted_upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Call) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        server.script = lambda call: call.reply(completion())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Proxy:
    port: int
    data: Path
    process: subprocess.Popen | None = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def request(self, method, path, body=None, **headers):
        named = {"authorization": f"Bearer {KEY}", **{k.replace("_", "-"): v for k, v in headers.items()}}
        with self.connect() as connection:
            connection.request(method, path, body, named)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def post(self, body, path="/v1/chat/completions", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request("POST", path, data, **headers)

    def records(self):
        return [json.loads(line) for line in self.cli("logs", "--json", "-n", 0).output.splitlines()]

    def events(self, kind):
        return [e["reason"] for record in self.records() for e in record["events"] if e["kind"] == kind]

    def cli(self, *arguments):
        return cli(*arguments, "--data-dir", self.data)

    def stop(self):
        self.process.terminate()
        self.process.wait(30)


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


@contextmanager
def hosted(flags, data, **options):
    """The same server in this process, which starts much sooner."""
    routes = LiveRoutes(flags)
    with (
        closing(store_for(routes.current(), data)) as store,
        in_background(create_app(routes, store, dedicated=False, **options)) as origin,
    ):
        yield Proxy(int(origin.rpartition(":")[2]), data)


@contextmanager
def proxy(upstream, data, *flags):
    command = [sys.executable, "-m", "graticule", "serve", "--port", "0", "--upstream", upstream]
    command += ["--data-dir", str(data), *map(str, flags)]
    with (
        TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, cwd=Path(__file__).parent.parent
        ) as process,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:(\d+)/v1", process.stdout.readline())
            if address:
                yield Proxy(int(address[1]), data, process)
        finally:
            process.kill()
        errors.seek(0)
        printed = errors.read()
        assert address, printed
        assert "Traceback" not in printed, printed
        assert KEY not in printed
