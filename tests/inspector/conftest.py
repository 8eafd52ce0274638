from contextlib import ExitStack, closing

import pytest

from graticule.store.store import Store
from tests import servers
from tests.inspector import hosting, sessions
from tests.inspector.logs import conversing


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The inspector on the demo's log, which no test may add to."""
    data = tmp_path_factory.mktemp("demo")
    assert servers.cli("demo", "--data-dir", data).exit_code == 0
    with hosting.inspecting(data) as server:
        yield server


@pytest.fixture(scope="session")
def coded(tmp_path_factory):
    """The inspector on one coding session, which no test may add to, and the rewrites of that session."""
    data = tmp_path_factory.mktemp("coded")
    with closing(Store(data)) as store:
        rewrites = conversing(store, sessions.coding(), 2600, "messages")
    with hosting.inspecting(data) as server:
        yield server, rewrites


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data")) as store:
        yield store


@pytest.fixture
def inspector(store):
    """The inspector on `store`, which is also where `host` logs to."""
    with hosting.inspecting(store.folder) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not hosting.CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with hosting.chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a view. The test fails if the page logs an error, breaks its CSP or calls another origin."""
    faults = []
    with ExitStack() as stack:

        def open_view(server, view="", *, expected="\0", **options):
            page, url = (
                stack.enter_context(closing(browser.new_page(**options))),
                hosting.page_url(server, view),
            )
            page.set_default_timeout(15_000)
            # Chromium reports each violation of the CSP as a console error.
            page.on(
                "console",
                lambda line: line.type == "error" and expected not in line.text and faults.append(line.text),
            )
            page.on("pageerror", faults.append)
            page.on(
                "request", lambda call: call.url.startswith(url.partition("#")[0]) or faults.append(call.url)
            )
            page.goto(url)
            return page

        yield open_view
    assert faults == []
