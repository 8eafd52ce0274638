"""Real agent programs, each through `graticule run` to a strict loopback provider. `make clients` installs them."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.providers.answers import Say
from tests.providers.fake import Agent, looping
from tests.providers.formats import DIALECTS, MODELS
from tests.providers.sdks import sdk
from tests.servers import KEY, Proxy

CLIENTS = Path(__file__).parents[2] / ".clients"
TURNS = 24
RULES = "rules: [{text: Never use port 8080., deny_call: {arguments: '\\b8080\\b'}}]\nrecall: {tool: true}"


@pytest.fixture
def environment(tmp_path):
    """An empty home, a dummy key, no telemetry, and a web proxy that refuses whatever is not loopback."""
    (home := tmp_path / "home").mkdir()
    off = """CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER DISABLE_ERROR_REPORTING
        DO_NOT_TRACK MSWEA_CONFIGURED"""
    local = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS BLOG_POSTS AUTOROUTER_PRESETS POLICY_TEMPLATES"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {
            "PATH": os.pathsep.join(
                [str(CLIENTS / "bin"), str(CLIENTS / "node_modules" / ".bin"), os.environ["PATH"]]
            ),
            **dict.fromkeys(("HOME", "CODEX_HOME"), str(home)),
            **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"), KEY),
            **dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), f"http://127.0.0.1:{closed.getsockname()[1]}"),
            **dict.fromkeys(off.split(), "1"),
            **{f"LITELLM_LOCAL_{name}": "True" for name in local.split()},
            "LITELLM_TELEMETRY_DISABLED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "NO_PROXY": "127.0.0.1",
        }


@pytest.fixture(params=["default", "governed"])
def run(request, tmp_path, upstream, provider, environment):
    governed = request.param == "governed"
    (policy := tmp_path / "policy.yaml").write_text(RULES if governed else "extends: default")

    def run_agent(dialect, budget, tool, key, *command, last=None):
        def call(n):
            if governed and n % 8 == 3:
                return Say("Serving.", ((tool, {key: "touch served-on-8080"}),))
            if governed and n % 8 == 6:
                return Say("Looking back.", (("graticule_recall", {"query": "line"}),))
            return Say(f"Step {n}.", ((tool, {key: f"seq -f 'line %g of step {n}' 160"}),))

        provider.model = lambda n, body: last if last and n >= TURNS else looping(TURNS, call)(n, body)
        flags = [
            "--upstream",
            upstream.url,
            "--budget",
            str(budget),
            "--policy",
            policy,
            "--data-dir",
            tmp_path / "data",
        ]
        done = subprocess.run(
            [sys.executable, "-m", "graticule", "run", *flags, "--", *command],
            env=environment, cwd=environment["HOME"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240,
        )  # fmt: skip

        assert done.returncode == 0, done.stdout + done.stderr
        assert len(provider.accepted) == TURNS + 1
        assert f"line 160 of step {TURNS - 1}" in json.dumps(provider.accepted[-1])
        provider.assert_bounded(dialect, budget)
        records = Proxy(0, tmp_path / "data").records()
        assert provider.breaks() == [record["action"] for record in records].count("collected")
        assert not Path(environment["HOME"], "served-on-8080").exists()
        return done

    return run_agent


def test_claude_code(run):
    # npm may be set not to run the script that unpacks the program, and this wrapper needs none.
    wrapper = CLIENTS / "node_modules" / "@anthropic-ai" / "claude-code" / "cli-wrapper.cjs"
    done = run(
        "messages", 22_000, "Bash", "command", "node", wrapper, "-p", "Count.", "--allowedTools", "Bash"
    )
    assert "All done." in done.stdout


def test_codex(run):
    quiet = ["analytics.enabled=false", "check_for_update_on_startup=false", "features.plugins=false"]
    flags = [
        "--skip-git-repo-check",
        "--sandbox",
        "danger-full-access",
        *(f"--config={setting}" for setting in quiet),
    ]
    done = run("responses", 20_000, "exec_command", "cmd", "codex", "exec", *flags, "Count.")

    assert "All done." in done.stdout
    assert "Reconnecting" not in done.stderr


def test_mini_swe_agent(run):
    submit = Say("Finished.", (("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}),))
    flags = ["--model", "openai/gpt-4o", "--task", "Count.", "--yolo", "--exit-immediately"]
    run("chat", 10_000, "bash", "command", "mini", *flags, last=submit)


def test_litellms_proxy_with_the_callback(tmp_path, upstream, provider, environment):
    routes = [
        {"model_name": model, "litellm_params": {"model": f"{maker}/{model}", "api_base": url}}
        for model, maker, url in (
            (MODELS["chat"], "openai", upstream.url),
            (MODELS["responses"], "openai", upstream.url),
            (MODELS["messages"], "anthropic", upstream.url.removesuffix("/v1")),
        )
    ]
    settings = {"model_list": routes, "litellm_settings": {"callbacks": "graticule.embed.callback.handler"}}
    (config := tmp_path / "litellm.yaml").write_text(
        json.dumps({**settings, "general_settings": {"master_key": KEY}})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["litellm", "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env={**environment, "GRATICULE_BUDGET": "3k"}, cwd=tmp_path) as process:
        try:
            wait_for(f"http://127.0.0.1:{port}/health/liveliness", process)
            for dialect in DIALECTS:
                provider.accepted.clear()
                with sdk(dialect, f"http://127.0.0.1:{port}/v1") as post:
                    Agent(dialect, post).work(TURNS)
                provider.assert_bounded(dialect, 3000)
        finally:
            process.terminate()


def wait_for(url, process):
    for _ in range(240):
        with suppress(OSError), urlopen(url):
            return
        assert process.poll() is None
        time.sleep(0.5)
    pytest.fail(f"{url} did not come up")
