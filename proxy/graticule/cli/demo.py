"""`graticule demo`."""

from __future__ import annotations

import http.client
import json
import shlex
import shutil
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from graticule.cli import options
from graticule.cli.terminal import say
from graticule.evaluate.scripted_agent import RULE, TOOLS, Message, requests
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Flags

_COLUMNS = "{:>4}  {:>7}  {:>9}  {:10} {}"


@click.command()
@click.option("--budget", type=options.TokensType(2000), default=12_000, show_default=True, help="In tokens.")
@options.data_dir
def demo(budget: int, data_dir: Path | None) -> None:
    """Drive a scripted agent through the real proxy, and print before and after. Needs no key."""
    from graticule.server.app import create_app
    from graticule.server.hosting import in_background

    routes = LiveRoutes(Flags(budget=budget))
    store = options.open_store(None, data_dir, create=True)
    say("A scripted agent: its words are fixed, and its commands really run.")
    say(f"Each request goes through the proxy, at a budget of {budget:,}, to the built-in model `echo`.\n")
    say(_COLUMNS.format("turn", "before", "after", "action", "").rstrip())
    before = after = 0
    with TemporaryDirectory() as project, in_background(create_app(routes, store)) as origin:
        for turn, messages in enumerate(requests(Path(project))):
            headers = _post(origin, messages)
            sent, forwarded = int(headers["tokens-before"]), int(headers["tokens-after"])
            before, after = before + sent, after + forwarded
            bar = ("█" * (forwarded // 1000)).ljust(sent // 1000, "·")
            say(_COLUMNS.format(turn, f"{sent:,}", f"{forwarded:,}", headers["action"], bar))

    last = json.loads(store.bodies(headers["request-id"])[1] or b"")["messages"]
    say(f"\nIn all, {before:,} tokens before and {after:,} after.")
    say(
        f"The last request had {len(messages)} messages and was forwarded as {len(last)}. Its first user message:\n"
    )
    say(last[1]["content"], "cyan")
    say("\nAnd its last:\n")
    say(last[-1]["content"], "cyan")
    if not any(RULE in (message.get("content") or "") for message in last):
        raise click.ClickException("the rule that the user stated midway was lost")
    where = f" --data-dir {shlex.quote(str(data_dir))}" if data_dir else ""
    program = "graticule" if shutil.which("graticule") else f"{shlex.quote(sys.executable)} -m graticule"
    say(f"\nThe rule that the user stated midway is still there. For more: {program} show last{where}")


def _post(origin: str, messages: list[Message]) -> dict[str, str]:
    body = json.dumps({"model": "echo", "messages": messages, "tools": TOOLS})
    with closing(http.client.HTTPConnection(origin.removeprefix("http://"), timeout=60)) as connection:
        connection.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != 200:
        raise click.ClickException(f"the proxy answered {response.status}: {text}")
    return {name.removeprefix("x-graticule-"): value for name, value in response.getheaders()}
