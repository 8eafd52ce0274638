"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from graticule.cli.terminal import one_line
from graticule.core.policy import Budget
from graticule.engine.storage import store_for
from graticule.settings.routes import Flags, Routes, parse_budget
from graticule.settings.yaml import whole_number
from graticule.store.records import Record
from graticule.store.store import Store

Command = TypeVar("Command", bound=Callable[..., Any])
_STORE_URL = "graticule.store"


class BudgetType(click.ParamType[Budget]):
    name = "N|auto"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Budget:
        try:
            return parse_budget(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class TokensType(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            number = whole_number(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return super().convert(number, param, ctx)


PATH = click.Path(path_type=Path)
config = click.option("--config", type=PATH, metavar="FILE", envvar="GRATICULE_CONFIG", help="A config.yaml.")
_folder = click.option(
    "--data-dir", type=PATH, metavar="DIR", envvar="GRATICULE_DATA_DIR", help="The log's folder."
)
_store = click.option(
    "--store",
    metavar="URL",
    envvar="GRATICULE_STORE",
    expose_value=False,
    callback=lambda context, _, url: context.meta.update({_STORE_URL: url}),
    help="A postgresql:// URL, if the log is there.",
)
budget = click.option("--budget", type=BudgetType(), metavar="N|auto", help="The most tokens to forward.")
policy = click.option("--policy", metavar="NAME|PATH", help="A preset's name or a policy file.")
upstream = click.option(
    "--upstream", metavar="URL", help="A base URL that ends in /v1. The default is each API's own provider."
)
shadow = click.option("--shadow", is_flag=True, help="Log each rewrite, but forward the original.")
key = click.option(
    "--key", envvar="GRATICULE_KEY", metavar="TEXT", help="Whose data: the client's key. Also GRATICULE_KEY."
)
tenant = click.option("--tenant", metavar="NAME", help="Whose data: the value of the identity header.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def data_dir(command: Command) -> Command:
    """Where the log is. The command receives --data-dir, and `open_store` finds --store by itself."""
    return _folder(_store(command))


def store_url() -> str | None:
    return click.get_current_context().meta.get(_STORE_URL)


def open_store(config: Path | None, data_dir: Path | None, *, create: bool = False) -> Store:
    store = store_for(Routes(Flags(config)), data_dir, store_url(), create=create)
    click.get_current_context().call_on_close(store.close)
    return store


def latest(store: Store, name: str) -> Record:
    """A request by its id or the start of it, the last one of a conversation, or `last`."""
    if record := store.latest(name):
        return record
    found = [record for _, record in store.records(last=1)] if name == "last" else store.find(name)
    if len(found) != 1:
        ids = ", ".join(record.id for record in found)
        problem = f"several requests: {ids}" if found else "no request; `graticule logs` lists them"
        raise click.ClickException(f"`{one_line(name, 40)}` matches {problem}")
    return found[0]


def with_store(command: Callable[..., None]) -> Callable[..., None]:
    """Turns --config and --data-dir into the open store, as the first argument."""

    @config
    @data_dir
    @wraps(command)
    def run(config: Path | None, data_dir: Path | None, **arguments: Any) -> None:
        command(open_store(config, data_dir), **arguments)

    return run
