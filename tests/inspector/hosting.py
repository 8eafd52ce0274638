"""The inspector on loopback, and a browser to look at it with."""

import shutil
from contextlib import closing, contextmanager

from starlette.applications import Starlette
from starlette.routing import Mount

from graticule.inspector import create_inspector
from graticule.server.hosting import in_background
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Flags
from graticule.store.sqlite import Store
from tests.servers import Proxy

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]  # fmt: skip


@contextmanager
def inspecting(data):
    """Serves the log in this folder at /graticule/."""
    with closing(Store(data)) as store:
        app = Starlette(routes=[Mount("/graticule", create_inspector(store, LiveRoutes(Flags())))])
        with in_background(app) as origin:
            yield Proxy(int(origin.rpartition(":")[2]), data)


def page_url(server, view=""):
    return f"http://127.0.0.1:{server.port}/graticule/#/{view}"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)) as browser,
    ):
        yield browser
