"""`graticule memory` and `graticule forget`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from graticule.cli import options
from graticule.cli.terminal import one_line, say, say_json, table, when
from graticule.engine.notebook import Notebook
from graticule.settings.routes import Flags, Routes
from graticule.store.records import caller_id

_caller = click.option(
    "--key",
    "--tenant",
    "secret",
    envvar="GRATICULE_KEY",
    metavar="TEXT",
    help="Whose memory: the client's API key, or the value of its identity header. Also GRATICULE_KEY.",
)


def _in_scope(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("scope")
    @_caller
    @options.config
    @options.data_dir
    @wraps(command)
    def run(
        scope: str, secret: str | None, config: Path | None, data_dir: Path | None, **arguments: Any
    ) -> None:
        command(_notebook(scope, secret, config, data_dir, create=command.__name__ == "add"), **arguments)

    return run


def _notebook(
    scope: str, secret: str | None, config: Path | None, data_dir: Path | None, *, create: bool
) -> Notebook:
    """Without a key, a scope is meant if only one caller has one of that name."""
    store = options.open_store(config, data_dir, create=create)
    owners = (
        [caller_id(secret)]
        if secret is not None
        else [caller for caller, name in store.scopes() if name == scope]
    )
    if len(owners) > 1:
        raise click.ClickException(
            f"{len(owners)} callers have a scope named {one_line(scope, 100)}; say whose with --key"
        )
    if not owners and create:
        click.echo("With no --key, this new scope belongs to clients that send no key.", err=True)
    return Notebook(
        store, owners[0] if owners else caller_id(None), scope, Routes(Flags(config)).config.memory.cycle_days
    )


@click.group()
def memory() -> None:
    """Read and write long-term memory."""


@memory.command()
@_in_scope
@click.argument("text")
@click.option("--anchor", is_flag=True, help="Always present, and never decaying. The default is a fact.")
@click.option("--author", default="", metavar="NAME", help="Shown to the agents that share the scope.")
def add(notebook: Notebook, text: str, anchor: bool, author: str) -> None:
    """Remember TEXT in SCOPE, and print its id."""
    say(notebook.add("anchor" if anchor else "fact", text, author)["id"])


@memory.command("list")
@_in_scope
def list_(notebook: Notebook) -> None:
    """List the entries of SCOPE."""
    _print(notebook.entries())


@memory.command()
@_in_scope
@click.argument("words", nargs=-1, required=True)
def search(notebook: Notebook, words: tuple[str, ...]) -> None:
    """List the entries of SCOPE that bear on WORDS, best first."""
    _print(notebook.entries(" ".join(words)))


@memory.command()
@_in_scope
@click.argument("entry", metavar="ID")
def delete(notebook: Notebook, entry: str) -> None:
    """Remove one entry of SCOPE."""
    notebook.delete(entry)


@memory.command()
@_in_scope
def export(notebook: Notebook) -> None:
    """Print the entries of SCOPE as JSON Lines. The API takes each line back."""
    for entry in notebook.entries():
        say_json(entry)


def _print(entries: list[dict[str, Any]]) -> None:
    rows = [
        (
            e["id"],
            e["type"],
            f"{e['weight']:.2f}",
            when(e["created"]),
            one_line(e["author"], 24),
            one_line(e["text"], 200),
        )
        for e in entries
    ]
    say(table([("id", "type", "weight", "created", "author", "text"), *rows]))


@click.command()
@click.argument("conversation", required=False)
@click.option(
    "--scope", metavar="NAME", help="A scope of long-term memory, with the requests that drew on it."
)
@_caller
@options.config
@options.data_dir
def forget(
    conversation: str | None,
    scope: str | None,
    secret: str | None,
    config: Path | None,
    data_dir: Path | None,
) -> None:
    """Remove a CONVERSATION or a scope from the store's files, for good.

    CONVERSATION is its id, or that of one of its requests.
    """
    if (conversation is None) == (scope is None):
        raise click.UsageError("name either a conversation or a --scope")
    if scope is not None:
        removed = _notebook(scope, secret, config, data_dir, create=False).forget()
    else:
        store = options.open_store(config, data_dir)
        removed = store.forget_conversation(options.latest(store, conversation or "").conversation)
    if not removed:
        raise click.ClickException("there is no such scope")
    say(f"Forgot {removed:,} entr{'y' if removed == 1 else 'ies'}.")
