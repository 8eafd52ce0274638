"""How a program is pointed at the proxy, through its environment and its arguments."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import click

from graticule.settings.routes import base_url

_OPENAI = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_ANTHROPIC = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")
"""The official SDK's variable, then LiteLLM's and LangChain's."""


def inherited_providers(environment: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Where the program would have gone by itself. Its key is meant for that place and no other."""
    providers: list[tuple[str, str]] = []
    for names, suffix, dialects in ((_OPENAI, "", ("chat", "responses")), (_ANTHROPIC, "/v1", ("messages",))):
        if name := next((name for name in names if environment.get(name)), None):
            try:
                url = base_url(environment[name]).removesuffix(suffix) + suffix
            except ValueError as error:
                raise click.ClickException(f"{name}: {error}") from None
            providers += [(dialect, url) for dialect in dialects]
    return tuple(providers)


def pointed_at(
    origin: str, command: list[str], environment: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    own = dict.fromkeys(_OPENAI, f"{origin}/v1") | dict.fromkeys(_ANTHROPIC, origin)
    direct = environment.get("no_proxy") or environment.get("NO_PROXY")
    own |= dict.fromkeys(
        ("no_proxy", "NO_PROXY"), direct if direct == "*" else f"{direct or ''},127.0.0.1".lstrip(",")
    )
    if Path(command[0]).stem == "codex":
        # Codex reads no variable for this.
        command = [command[0], "-c", f'openai_base_url="{origin}/v1"', *command[1:]]
    return command, {**environment, **own}
