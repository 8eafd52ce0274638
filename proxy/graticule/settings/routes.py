"""From the command line, config.yaml and a request's headers to the terms for that request."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from graticule.core.policy import Budget, Policy
from graticule.settings.policies import NAME, Policies
from graticule.settings.schema import Config, ModelSettings, UpstreamSettings
from graticule.settings.yaml import Document, SettingsError, suggestion, whole_number
from graticule.wire import DIALECTS

PROVIDERS = {name: dialect.default_url for name, dialect in DIALECTS.items()}
_MIN_BUDGET = 256
Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Flags:
    """What the command line says. It outranks the file."""

    config: Path | None = None
    upstream: str | None = None
    policy: str | None = None
    budget: Budget | None = None
    shadow: bool = False
    providers: tuple[tuple[str, str], ...] = ()
    """By dialect, where requests go if nothing else says so."""
    policy_text: str | None = None
    """The YAML of a policy that a program gave. `policy` is then only its name."""


@dataclass(frozen=True)
class Route:
    policy_name: str
    policy: Policy
    budget: Budget
    window: int | None = None
    shadow: bool = False
    lane: str = ""
    """Requests that override the terms by header keep a journal apart, and disturb no others."""
    upstream: UpstreamSettings = field(default_factory=UpstreamSettings)
    profile: str | None = None
    ratio: float = 1.0


def parse_budget(text: str) -> Budget:
    if text.strip().lower() == "auto":
        return "auto"
    if (tokens := whole_number(text)) < _MIN_BUDGET:
        raise ValueError(f"a budget must be `auto` or at least {_MIN_BUDGET} tokens, not {tokens}")
    return tokens


def base_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"expected a base URL such as http://127.0.0.1:8080/v1, not {text!r}")
    if parts.username or parts.query or parts.fragment:
        raise ValueError("a base URL has no user, query or fragment; for a key, use `api_key_env`")
    for path in ("/chat/completions", "/v1/messages", "/v1/responses"):
        if parts.path.rstrip("/").endswith(path):
            raise ValueError(f"a base URL ends before {path.removeprefix('/v1')}")
    return text.rstrip("/")


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class Routes:
    """One consistent reading of the files. `stamps` receives each file's state as it is read."""

    def __init__(self, flags: Flags, stamps: dict[Path, Stamp] | None = None) -> None:
        self.flags = flags
        self._stamps = {} if stamps is None else stamps
        self._folder = flags.config.parent if flags.config else Path()
        self._document = None
        if flags.config:
            self._watch(flags.config)
            self._watch(self._folder / "policies")
            self._document = Document(flags.config, Config)
        self.config = msgspec.convert(self._document.values if self._document else {}, Config)
        self.library = Policies(self._folder / "policies" if flags.config else None, self._watch)
        self._policies: dict[str, Policy] = {}
        self._files: dict[str, Path] = {}

        for name, upstream in self.config.upstreams.items():
            self._check_upstream(f"upstreams.{name}", upstream)
        sections: dict[str, Config | ModelSettings] = {
            f"models.{k}.": v for k, v in self.config.models.items()
        }
        for key, settings in {"": self.config, **sections}.items():
            if settings.upstream is not None:
                self._check_upstream(f"{key}upstream", self._upstream(settings.upstream))
            if settings.policy is not None:
                self._load(settings.policy, self._folder, f"{key}policy")
        if flags.upstream:
            self._check_upstream("--upstream", self._upstream(flags.upstream))
        if flags.policy and flags.policy_text:
            self._keep(flags.policy, self.library.load(Path(flags.policy), flags.policy_text))
        elif flags.policy:
            self._load(flags.policy, Path(), "--policy")

    @property
    def data_dir(self) -> Path:
        if self.config.store.data_dir:
            return self._folder / Path(self.config.store.data_dir).expanduser()
        home = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA")
        return (Path(home) if home else Path.home() / ".local" / "share") / "graticule"

    @property
    def audit_key(self) -> Path | None:
        key = self.config.store.audit_key
        return self._folder / Path(key).expanduser() if key else None

    @property
    def upstreams(self) -> list[UpstreamSettings]:
        """Those that some request could go to, besides the providers."""
        named = (
            self.flags.upstream or self.config.upstream,
            *(m.upstream for m in self.config.models.values()),
        )
        return [self._upstream(name) for name in named if name]

    def upstream(self, model: str | None = None, dialect: str = "chat") -> UpstreamSettings:
        own = self._model(model).upstream if model is not None else None
        provider = (PROVIDERS | dict(self.flags.providers))[dialect]
        found = self._upstream(own or self.flags.upstream or self.config.upstream or provider)
        return replace(found, url=found.url.rstrip("/"), timeout=found.timeout or self.config.server.timeout)

    def route(
        self,
        model: str,
        dialect: str = "chat",
        policy: str | None = None,
        budget: Budget | None = None,
        header: Callable[[str], str | None] = lambda _: None,
    ) -> Route:
        """`policy` and `budget` come from a request's headers."""
        own = self._model(model)
        name = policy or self.flags.policy or own.policy or self.config.policy
        if policy is not None and not NAME.fullmatch(policy):
            raise SettingsError("a request may choose a policy by name, but not by path")
        chosen = self._policies.get(name) or self._load(name, self._folder, "")
        if any(rule.when for rule in chosen.rules):
            rules = (rule for rule in chosen.rules if not rule.when or rule.when.holds(model, header))
            chosen = replace(chosen, rules=tuple(rules))
        return Route(
            policy_name=name,
            policy=chosen,
            budget=budget or self.flags.budget or own.budget or self.config.budget or chosen.budget,
            window=own.window,
            shadow=self.flags.shadow or self.config.server.shadow,
            lane=f"{policy or ''} {budget or ''}".strip(),
            upstream=self.upstream(model, dialect),
            profile=own.profile,
            ratio=own.ratio,
        )

    def file_of(self, policy: str) -> Path | None:
        """Of a policy that is in use, or that a request could name."""
        if policy not in self._files and policy in self.library.names():
            return self.library.find(policy, self._folder)
        return self._files.get(policy)

    def budget_set_by(self, model: str) -> str | None:
        """What outranks the budget of any policy, for this model."""
        settings = {
            "`--budget`": self.flags.budget,
            "`budget` under `models` in config.yaml": self._model(model).budget,
            "`budget` in config.yaml": self.config.budget,
        }
        return next((name for name, budget in settings.items() if budget), None)

    def _watch(self, path: Path) -> None:
        self._stamps.setdefault(path, stamp(path))

    def _model(self, model: str) -> ModelSettings:
        matches = (settings for glob, settings in self.config.models.items() if fnmatchcase(model, glob))
        return next(matches, ModelSettings())

    def _upstream(self, reference: str) -> UpstreamSettings:
        direct = UpstreamSettings(provider="auto") if reference == "litellm" else UpstreamSettings(reference)
        return self.config.upstreams.get(reference) or direct

    def _error(self, key: str, message: str) -> SettingsError:
        if self._document and key in self._document.lines:
            return self._document.error(key, message)
        return SettingsError(f"{key}: {message}" if key else message)

    def _check_upstream(self, key: str, upstream: UpstreamSettings) -> None:
        try:
            if upstream.url or not upstream.provider:
                base_url(upstream.url)
        except ValueError as error:
            raise self._error(key, f"{error}{suggestion(upstream.url, self.config.upstreams)}") from None

    def _load(self, reference: str, base: Path, key: str) -> Policy:
        try:
            path = self.library.find(reference, base)
        except LookupError as error:
            raise self._error(key, str(error)) from None
        if not path.is_file():
            self._watch(path)
            raise self._error(key, f"there is no file {path}")
        self._files[reference] = path
        return self._keep(reference, self.library.load(path))

    def _keep(self, reference: str, policy: Policy) -> Policy:
        self._policies[reference] = replace(policy, rules=(*self.config.rules, *policy.rules))
        return self._policies[reference]

    def keep_policies_of(self, older: Routes) -> None:
        """Read the policies that only headers have named too, so that a bad edit is caught for them."""
        for name in older._policies.keys() - self._policies.keys():
            if NAME.fullmatch(name) and name in self.library.names():
                self._load(name, self._folder, "")
