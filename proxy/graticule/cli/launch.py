"""How a program is pointed at the proxy, through its environment and its arguments."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import click

from graticule.settings.routes import base_url


class _Api(NamedTuple):
    dialects: tuple[str, ...]
    variables: dict[str, str]
    """Each with the path that its readers expect after the origin. The official SDK's comes first."""
    upstream_path: str = ""
    """What an upstream's URL has beyond the first variable's."""


_APIS = (
    _Api(("chat", "responses"), {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1"}),
    _Api(("messages",), {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_BASE": "", "ANTHROPIC_API_URL": ""}, "/v1"),
    _Api(("gemini",), {"GOOGLE_GEMINI_BASE_URL": "", "GEMINI_API_BASE": "/v1beta"}),
)
_SETTINGS = Path(__file__).with_name("settings_for")
_PI_COMMANDS = ("install", "remove", "uninstall", "update", "list", "config")
"""These call no model, and must be pi's first argument."""
_REMEDIES = {
    "claude": "Remove ANTHROPIC_BASE_URL from `env` in its settings.json and export it instead. "
    "Bedrock and Vertex are not covered.",
    "codex": "For a provider of your own, add --upstream with its URL, and give Codex: -c model_provider=openai",
    "opencode": "For another provider, add --upstream with its URL, and set: OPENCODE_CONFIG_CONTENT="
    """'{"provider":{"NAME":{"options":{"baseURL":"{env:OPENAI_BASE_URL}"}}}}'""",
    "gemini": "A Google login is not covered. Export GEMINI_API_KEY, and set in ~/.gemini/settings.json: "
    '{"security":{"auth":{"selectedType":"gemini-api-key"}}}',
    "aider": "For another provider, add --upstream with its URL, and give aider: --model openai/NAME",
    "pi": "For another provider, start `graticule serve --upstream URL`, and set in ~/.pi/agent/models.json: "
    '{"providers":{"NAME":{"baseUrl":"http://127.0.0.1:8787/v1"}}}',
}
_ANY_REMEDY = (
    "If it reads none of OPENAI_BASE_URL, ANTHROPIC_BASE_URL and GOOGLE_GEMINI_BASE_URL, start `graticule serve` "
    "and set its base URL to http://127.0.0.1:8787/v1."
)


def inherited_providers(environment: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Where the program would have gone by itself. Its key is meant for that place and no other."""
    providers: list[tuple[str, str]] = []
    for api in _APIS:
        if name := next((name for name in api.variables if environment.get(name)), None):
            try:
                url = base_url(environment[name])
            except ValueError as error:
                raise click.ClickException(f"{name}: {error}") from None
            url = url.removesuffix("/v1beta") if "gemini" in api.dialects else url
            url = url.removesuffix(api.upstream_path) + api.upstream_path
            providers += [(dialect, url) for dialect in api.dialects]
    return tuple(providers)


def pointed_at(
    origin: str, command: list[str], environment: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    own = {name: origin + path for api in _APIS for name, path in api.variables.items()}
    direct = environment.get("no_proxy") or environment.get("NO_PROXY")
    own |= dict.fromkeys(
        ("no_proxy", "NO_PROXY"), direct if direct == "*" else f"{direct or ''},127.0.0.1".lstrip(",")
    )
    if _would_defer_tools(environment):
        own["ENABLE_TOOL_SEARCH"] = "true"

    program, *arguments = command
    match Path(program).stem:
        case "codex":
            arguments = ["-c", f'openai_base_url="{origin}/v1"', *arguments]
        case "pi" if not arguments or arguments[0] not in _PI_COMMANDS:
            arguments = ["--extension", str(_SETTINGS / "pi.js"), *arguments]
        case "opencode" if not _opencode_has_own_url(environment):
            own["OPENCODE_CONFIG"] = str(_SETTINGS / "opencode.json")
    return [program, *arguments], {**environment, **own}


def remedy_for(program: str) -> str:
    """What to do about a program that went past the proxy."""
    return _REMEDIES.get(Path(program).stem, _ANY_REMEDY)


def _would_defer_tools(environment: Mapping[str, str]) -> bool:
    """Claude Code sends every tool's schema in full to any host but Anthropic's, unless it is told not to."""
    if any(environment.get(f"CLAUDE_CODE_USE_{cloud}") for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")):
        return False
    host = urlsplit(environment.get("ANTHROPIC_BASE_URL", "")).hostname
    return "ENABLE_TOOL_SEARCH" not in environment and host in (None, "api.anthropic.com")


def _opencode_has_own_url(environment: Mapping[str, str]) -> bool:
    """opencode reads no variable for Google. A file in OPENCODE_CONFIG would outrank the user's global one."""
    folder = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")
    for name in ("config.json", "opencode.json", "opencode.jsonc"):
        with suppress(OSError):
            settings = (folder / name).read_bytes()
            if b'"google"' in settings and b'"baseURL"' in settings:
                return True
    return bool(environment.get("OPENCODE_CONFIG"))
