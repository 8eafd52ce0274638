"""Real agent programs, each through `graticule run` to a strict loopback provider. `make clients` installs them."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from graticule.core.marks import LOAD_TOOL
from tests.providers.answers import Say
from tests.providers.fake import Agent, looping, size
from tests.providers.formats import DIALECTS, MODELS, array_of, schemas
from tests.providers.sdks import sdk
from tests.servers import KEY, Proxy

CLIENTS = Path(__file__).parents[2] / ".clients"
TURNS = 24
RULES = "rules: [{text: Never use port 8080., deny_call: {arguments: '\\b8080\\b'}}]\nrecall: {tool: true}"
# npm may be set not to run the script that unpacks the program, and this wrapper needs none.
WRAPPER = CLIENTS / "node_modules" / "@anthropic-ai" / "claude-code" / "cli-wrapper.cjs"
CLAUDE = ["node", WRAPPER, "-p", "Count.", "--allowedTools", "Bash"]
QUIET = ["analytics.enabled=false", "check_for_update_on_startup=false", "features.plugins=false"]
CODEX = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Count."]
CODEX += [f"--config={setting}" for setting in QUIET]
DEFERRING = {
    "claude": ("messages", 16_000, ("Bash", "command"), "Edit", True, CLAUDE),
    "claude without its search": ("messages", 16_000, ("Bash", "command"), "Edit", False, CLAUDE),
    "codex": ("responses", 18_000, ("exec_command", "cmd"), "spawn_agent", True, CODEX),
    "codex on an older model": (
        "responses", 18_000, ("exec_command", "cmd"), "spawn_agent", False, [*CODEX, "--model", "gpt-5.4"],
    ),
}  # fmt: skip


@pytest.fixture
def environment(tmp_path):
    """An empty home, a dummy key, no telemetry, and a web proxy that refuses whatever is not loopback."""
    (home := tmp_path / "home").mkdir()
    off = """CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER DISABLE_ERROR_REPORTING
        DO_NOT_TRACK MSWEA_CONFIGURED PI_OFFLINE PI_SKIP_VERSION_CHECK AIDER_NO_ANALYTICS"""
    opencode = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD SHARE"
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
            **{f"OPENCODE_DISABLE_{name}": "1" for name in opencode.split()},
            **dict.fromkeys(("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"), KEY),
            "PI_TELEMETRY": "0",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "npm_config_offline": "true",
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
    assert "All done." in run("messages", 22_000, "Bash", "command", *CLAUDE).stdout


def test_codex(run):
    done = run("responses", 20_000, "exec_command", "cmd", *CODEX)

    assert "All done." in done.stdout
    assert "Reconnecting" not in done.stderr


@pytest.mark.parametrize("case", DEFERRING)
def test_deferred_tools(case, tmp_path, upstream, provider, environment):
    dialect, budget, (tool, key), other, is_native, command = DEFERRING[case]
    (policy := tmp_path / "policy.yaml").write_text(f"{RULES}\ndefer_tools: true\nbrief: true")
    environment |= {} if is_native else {"ENABLE_TOOL_SEARCH": "false"}
    sent = []

    def model(_, body):
        if "Write a handoff" in json.dumps(array_of(body)[-2:]):
            return Say("Pending: the zebra module.")
        sent.append(body)
        if (n := len(sent)) > TURNS:
            return Say("All done.")
        if n == 4:
            return Say("Loading.", ((LOAD_TOOL, {"names": [other]}),))
        line = "touch served-on-8080" if n == 6 else f"seq -f 'line %g of step {n}' 160"
        return Say(f"Step {n}.", ((tool, {key: line}),))

    provider.model = model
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

    assert (done.returncode, provider.rejected) == (0, []), done.stdout + done.stderr
    assert "All done." in done.stdout
    assert max(size(dialect, body) for body in provider.accepted) <= budget
    assert [other in schemas(body) for body in sent] == [False] * 4 + [True] * (TURNS - 3)
    assert "zebra module" in json.dumps(sent[-1])
    proxy = Proxy(0, tmp_path / "data")
    assert len(proxy.events("cache_break")) == (0 if is_native else 2)
    logs = "".join(path.read_text() for path in Path(environment["HOME"]).rglob("*.jsonl"))
    assert f"line 160 of step {TURNS}" in logs
    assert LOAD_TOOL not in logs


def test_mini_swe_agent(run):
    submit = Say("Finished.", (("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}),))
    flags = ["--model", "openai/gpt-4o", "--task", "Count.", "--yolo", "--exit-immediately"]
    run("chat", 10_000, "bash", "command", "mini", *flags, last=submit)


def test_gemini_cli(run, environment):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    (folder := Path(environment["HOME"], ".gemini")).mkdir()
    (folder / "settings.json").write_text(json.dumps(settings))
    flags = ["--model", "gemini-3-pro-preview", "--yolo", "--prompt", "Count."]
    done = run("gemini", 22_000, "run_shell_command", "command", "gemini", *flags)

    assert "All done." in done.stdout


def test_opencode(run):
    flags = ["--title", "Counting", "--model", "anthropic/claude-sonnet-4-6"]
    assert (
        "All done." in run("messages", 18_000, "bash", "command", "opencode", "run", *flags, "Count.").stdout
    )


@pytest.mark.parametrize(
    ("dialect", "maker"), [("responses", "openai"), ("messages", "anthropic"), ("gemini", "google")]
)
def test_the_vercel_ai_sdk(run, upstream, dialect, maker):
    # Node looks for packages beside the script.
    script = shutil.copy(Path(__file__).with_name("vercel.mjs"), CLIENTS)
    assert (
        "All done." in run(dialect, 10_000, "bash", "command", "node", script, maker, MODELS[dialect]).stdout
    )
    assert (b"item_reference" in upstream.calls[-1].body) == (dialect == "responses")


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
