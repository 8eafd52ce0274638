import socket
from contextlib import ExitStack
from ipaddress import ip_address

import pytest
from hypothesis import HealthCheck, settings

from tests import servers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, tmp_path):
    connect = socket.socket.connect

    def guarded(self, address):
        assert ip_address(address[0]).is_loopback, f"a test tried to reach {address}"
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "*")
    for name in ("GRATICULE_CONFIG", "GRATICULE_DATA_DIR"):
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
