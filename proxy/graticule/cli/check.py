"""`graticule check`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click

from graticule.cli import options
from graticule.cli.terminal import safe, say, say_json
from graticule.core.policy import Policy
from graticule.settings.policies import Policies
from graticule.settings.routes import Flags, Routes
from graticule.settings.schema import Config, PolicyFile
from graticule.settings.yaml import SettingsError, top_level_keys

_DEFAULT = Path("config.yaml")


@click.command()
@click.argument("files", nargs=-1, type=options.PATH)
@options.config
@options.policy
@click.option("--json", "as_json", is_flag=True, help="Print the settings as they take effect.")
def check(files: tuple[Path, ...], config: Path | None, policy: str | None, as_json: bool) -> None:
    """Check configuration and policy FILES.

    With none, checks ./config.yaml. A configuration is checked with all the policies beside it.
    """
    if not files and not config and not policy:
        config = _DEFAULT
    targets: list[tuple[Path | None, bool]] = [(path, _is_config(path)) for path in files]
    if config:
        targets.append((config, True))
    problems: dict[str, None] = {}
    for label, flags in _readings(targets, config, policy):
        try:
            routes = Routes(flags)
            settings: Policy | Config = routes.route("").policy if flags.policy else routes.config
        except SettingsError as error:
            problems[str(error)] = None
        else:
            say_json(settings) if as_json else say(f"{label}: ok")
    if problems:
        click.echo(safe("\n".join(problems)), err=True)
        raise SystemExit(1)


def _readings(
    targets: list[tuple[Path | None, bool]], config: Path | None, policy: str | None
) -> Iterator[tuple[str, Flags]]:
    for path, is_config in targets:
        if path and is_config:
            yield str(path), Flags(path)
            for own in Policies(path.parent / "policies").own_files():
                yield str(own), Flags(path, policy=str(own.absolute()))
        elif path:
            yield str(path), Flags(config, policy=str(path.absolute()))
    if policy:
        yield policy, Flags(config, policy=policy)


def _is_config(path: Path) -> bool:
    """By its keys, and failing that by its name."""
    keys = top_level_keys(path)
    lead = len(keys & set(Config.__struct_fields__)) - len(keys & set(PolicyFile.__struct_fields__))
    return lead > 0 or (lead == 0 and "config" in path.name)
