"""The inspector on loopback, and a browser to look at it with."""

import shutil
from contextlib import closing, contextmanager

from graticule.settings.routes import Flags
from tests.servers import hosted

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]  # fmt: skip


def inspecting(data):
    """The real server on the log in this folder. Nothing is sent through it."""
    (config := data.with_name(f"{data.name}.yaml")).write_text(
        "store: {max_age_days: 99999, max_megabytes: 99999}"
    )
    return hosted(Flags(config, "http://127.0.0.1:9/v1"), data)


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
