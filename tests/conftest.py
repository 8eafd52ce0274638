import gc
import socket
import warnings
from contextlib import ExitStack
from ipaddress import ip_address

import pytest
from hypothesis import HealthCheck, settings

from graticule.server import litellm_route
from graticule.settings.routes import Flags
from tests import servers
from tests.providers.fake import Provider

settings.register_profile(
    # Shrinking a long conversation takes minutes, which looks like a hang.
    "seeded",
    phases=["generate"],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest_plugins = ["tests.store.databases"]
_QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def pytest_collection_finish():
    # Each full collection would otherwise walk all that the SDKs have imported.
    gc.freeze()
    gc.set_threshold(50_000, 10, 100)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, tmp_path):
    connect = socket.socket.connect

    def guarded(self, address):
        assert ip_address(address[0]).is_loopback, f"a test tried to reach {address}"
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "*")
    for name, value in _QUIET.items():
        monkeypatch.setenv(name, value)
    for name in (
        "GRATICULE_CONFIG",
        "GRATICULE_DATA_DIR",
        "GRATICULE_STORE",
        "OPENAI_BASE_URL",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_API_KEY",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def upstream():
    with servers.scripted_upstream() as server:
        yield server


@pytest.fixture
def serve(upstream, tmp_path):
    """Starts the real command in front of the scripted upstream."""
    with ExitStack() as stack:

        def start(*flags, data="data"):
            return stack.enter_context(servers.proxy(upstream.url, tmp_path / data, *flags))

        yield start


@pytest.fixture
def provider(upstream):
    upstream.script = Provider()
    return upstream.script


@pytest.fixture
def host(upstream, tmp_path):
    """Starts the server in this process. A second one shares nothing with the first but the store."""
    with ExitStack() as stack:

        def start(budget=None, config="", policy="", *, data="data", exposed=False, **flags):
            (tmp_path / "policy.yaml").write_text(policy or "extends: default")
            (tmp_path / "config.yaml").write_text(f"policy: policy.yaml\n{config}")
            given = Flags(tmp_path / "config.yaml", **{"upstream": upstream.url, "budget": budget, **flags})
            return stack.enter_context(servers.hosted(given, tmp_path / data, exposed=exposed))

        yield start


@pytest.fixture
def litellm():
    with warnings.catch_warnings(action="ignore"):
        return litellm_route.load()
