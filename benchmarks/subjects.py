"""Starts each proxy on loopback with its telemetry off, and reads its CPU time and memory. Linux only."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from graticule.tokens import litellm_folder

HERE = Path(__file__).parent
BUDGET = 32_000
KEY = f"sk-{secrets.token_hex(32)}"
"""What the client sends. LiteLLM starts only with a strong key of its own."""
PEERS = {"CliffCompaction": "cliff", "LiteLLM": "litellm", "Headroom": "headroom"}
"""Each is measured if its program is in a virtual environment of that name, in the folder of peers."""

_LOCAL = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS BLOG_POSTS AUTOROUTER_PRESETS POLICY_TEMPLATES"
_SET = (
    "DO_NOT_TRACK HF_HUB_OFFLINE HEADROOM_OFFLINE HEADROOM_NO_SUBSCRIPTION_TRACKING HEADROOM_DISABLE_KOMPRESS"
)
_TARGETS = "OPENAI ANTHROPIC GEMINI CLOUDCODE VERTEX BEDROCK AUGMENT FACTORY"


@dataclass
class Running:
    pid: int
    port: int
    started: float
    folder: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1/chat/completions"

    def cpu(self):
        """In seconds, of all its threads."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def megabytes(self, field="VmRSS"):
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) / 1024

    def forget_peak(self):
        """Otherwise the peak of starting up hides any smaller one."""
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")


def _command(name, port, origin, folder, peers):
    program = peers / PEERS.get(name, "") / "bin" / PEERS.get(name, "")
    match name:
        case "upstream":
            return [sys.executable, HERE / "upstream.py", port]
        case "bare forwarder":
            return [sys.executable, HERE / "forwarder.py", port, origin]
        case "Graticule":
            flags = [
                "--port",
                port,
                "--upstream",
                f"{origin}/v1",
                "--budget",
                BUDGET,
                "--data-dir",
                folder / "data",
            ]
            return [sys.executable, "-m", "graticule", "serve", *flags]
        case "CliffCompaction":
            upstreams = ["--openai-upstream", origin, "--anthropic-upstream", origin]
            return [program, "serve", "--port", port, "--threshold", BUDGET, *upstreams]
        case "LiteLLM":
            route = {"model": "openai/gpt-4o", "api_base": f"{origin}/v1", "api_key": "key"}
            (folder / "litellm.yaml").write_text(
                json.dumps({"model_list": [{"model_name": "gpt-4o", "litellm_params": route}]})
            )
            return [program, "--config", folder / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    return [program, "proxy", "--host", "127.0.0.1", "--port", port, "--no-rate-limit", "--no-cache"]


def _environment(origin, folder):
    return {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "HOME": str(folder),
        "LITELLM_MASTER_KEY": KEY,
        "TIKTOKEN_CACHE_DIR": str(litellm_folder() / "litellm_core_utils" / "tokenizers"),
        **{f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL.split()},
        **dict.fromkeys(_SET.split(), "1"),
        **dict.fromkeys(("HEADROOM_BEACON", "HEADROOM_TELEMETRY", "HEADROOM_UPDATE_CHECK"), "off"),
        **dict.fromkeys(("LITELLM_TELEMETRY_DISABLED", "AWS_EC2_METADATA_DISABLED"), "true"),
        **{f"{name}_TARGET_API_URL": origin for name in _TARGETS.split()},
    }


def installed(peers):
    return [name for name, program in PEERS.items() if (peers / program / "bin" / program).exists()]


@contextmanager
def started(name, upstream=None, peers=Path()):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    origin = f"http://127.0.0.1:{upstream.port if upstream else port}"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command, began = (
            list(map(str, _command(name, port, origin, Path(folder), peers.absolute()))),
            time.monotonic(),
        )
        with subprocess.Popen(
            command, env=_environment(origin, folder), cwd=folder, stdout=log, stderr=log
        ) as process:
            try:
                while not _listens(port):
                    if process.poll() is not None or time.monotonic() - began > 180:
                        log.seek(0)
                        raise SystemExit(f"{log.read()[-2000:]}\n{name} did not start")
                    time.sleep(0.01)
                yield Running(process.pid, port, began, Path(folder))
            finally:
                process.kill()


@asynccontextmanager
async def client(subject):
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=900)
    async with aiohttp.ClientSession(headers=headers, connector=connector, timeout=timeout) as session:

        async def post(data):
            """Returns the seconds that it took."""
            began = time.monotonic()
            async with session.post(
                subject.url, data=aiohttp.BytesPayload(data) if len(data) < 1 << 20 else _sliced(data)
            ) as reply:
                text = await reply.read()
            if reply.status != 200 or "x-graticule-fallback" in reply.headers or b'"error"' in text:
                raise SystemExit(f"{reply.status} {dict(reply.headers)} {text[-300:]}")
            return time.monotonic() - began

        yield post


async def _sliced(data):
    for start in range(0, len(data), 1 << 18):
        yield data[start : start + (1 << 18)]


async def cpu_of(subject, post, bodies):
    """In milliseconds."""
    before = subject.cpu()
    for data in bodies:
        await post(data)
    return 1000 * (subject.cpu() - before)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
