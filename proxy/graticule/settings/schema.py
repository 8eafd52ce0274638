"""Every setting of config.yaml."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from graticule.core.policy import Budget, Policy, Rule, Settings, doc

OPENAI = "https://api.openai.com/v1"
Positive = Annotated[float, Meta(gt=0)]


class PolicyFile(Policy, frozen=True):
    extends: Annotated[str | None, doc("The policy to start from, by name or path.")] = None


class ServerSettings(Settings, frozen=True):
    host: Annotated[str, doc("The address to listen on. Read at start.")] = "127.0.0.1"
    port: Annotated[Annotated[int, Meta(ge=0, le=65535)], doc("0 picks a free one. Read at start.")] = 8787
    shadow: Annotated[bool, doc("Log each rewrite, but forward the original.")] = False
    timeout: Annotated[Positive, doc("Seconds that an upstream may stay silent.")] = 600
    identity_header: Annotated[
        str | None, doc("A header that names the caller, for clients whose credential rotates.")
    ] = None


class StoreSettings(Settings, frozen=True):
    data_dir: Annotated[
        str | None, doc("The folder of the log. Unset, it is `graticule` in the user's data folder.")
    ] = None
    max_age_days: Annotated[Positive, doc("Records older than this are removed.")] = 30
    max_megabytes: Annotated[Positive, doc("Past this size the oldest records are removed.")] = 1024


class UpstreamSettings(Settings, frozen=True):
    url: Annotated[str, doc("A base URL as an SDK takes it. A plain string stands for this.")]
    api_key_env: Annotated[
        str | None, doc("An environment variable with a key to send instead of the client's.")
    ] = None
    timeout: Annotated[Positive | None, doc("Overrides `server.timeout`.")] = None


class ModelSettings(Settings, frozen=True):
    upstream: Annotated[str | None, doc("Overrides `upstream`.")] = None
    policy: Annotated[str | None, doc("Overrides `policy`.")] = None
    budget: Annotated[Budget | None, doc("Overrides `budget`.")] = None
    window: Annotated[
        Annotated[int, Meta(ge=256)] | None, doc("The context window, if LiteLLM's table lacks the model.")
    ] = None


class Config(Settings, frozen=True):
    server: Annotated[ServerSettings, doc("The listening side.")] = ServerSettings()
    store: Annotated[StoreSettings, doc("The log and archive. Read at start.")] = StoreSettings()
    upstream: Annotated[str, doc("Where requests go: a base URL, or a name from `upstreams`.")] = OPENAI
    upstreams: Annotated[dict[str, UpstreamSettings], doc("Upstreams by name.")] = {}
    policy: Annotated[str, doc("A policy's name or path.")] = "default"
    budget: Annotated[Budget | None, doc("Overrides the policy's budget.")] = None
    rules: Annotated[tuple[Rule, ...], doc("Standing rules, added to those of every policy.")] = ()
    models: Annotated[dict[str, ModelSettings], doc("Overrides by model name or glob; the first match.")] = {}
