"""Every setting of config.yaml."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from graticule.core.governance import Rule
from graticule.core.policy import Budget, Policy
from graticule.core.schema import Positive, Settings, doc


class PolicyFile(Policy, frozen=True):
    extends: Annotated[str | None, doc("The policy to start from, by name or path.")] = None
    rules_file: Annotated[str | None, doc("A file with more `rules`.")] = None
    signed_by: Annotated[
        str | None, doc("A public key's file. `rules_file` must then be signed with it.")
    ] = None


class RulesFile(Settings, frozen=True):
    rules: tuple[Rule, ...] = ()


class ServerSettings(Settings, frozen=True):
    host: Annotated[str, doc("The address to listen on. Read at start.")] = "127.0.0.1"
    port: Annotated[Annotated[int, Meta(ge=0, le=65535)], doc("0 picks a free one. Read at start.")] = 8787
    workers: Annotated[Annotated[int, Meta(ge=1)], doc("Processes that share the port. Read at start.")] = 1
    drain_delay: Annotated[
        Annotated[float, Meta(ge=0)],
        doc("Seconds to keep serving after SIGTERM, while unready. Read at start."),
    ] = 0
    drain_timeout: Annotated[
        Annotated[int, Meta(ge=1)], doc("Seconds that replies under way then have to finish. Read at start.")
    ] = 25
    shadow: Annotated[bool, doc("Log each rewrite, but forward the original.")] = False
    timeout: Annotated[
        Positive, doc("Seconds that an upstream may take over a reply, or over each event of a stream.")
    ] = 600
    max_requests: Annotated[
        Annotated[int, Meta(ge=1)], doc("Requests in progress, past which one gets 503.")
    ] = 1024
    max_megabytes: Annotated[Positive, doc("The same for their bodies together.")] = 256
    overflow_megabytes: Annotated[
        Positive, doc("A larger request gets the provider's overflow error, so that the client compacts.")
    ] = 60
    unbounded: Annotated[
        Literal["forward", "refuse"], doc("What becomes of a call to a model that cannot be bounded.")
    ] = "forward"
    identity_header: Annotated[
        str | None, doc("A header that names the caller, for clients whose credential rotates.")
    ] = None
    admin_token_env: Annotated[str, doc("The variable with the token for the inspector and the metrics.")] = (
        "GRATICULE_ADMIN_TOKEN"
    )
    client_keys_env: Annotated[
        str, doc("The variable with the keys of clients that may spend a held key.")
    ] = "GRATICULE_CLIENT_KEYS"
    allowed_hosts: Annotated[tuple[str, ...], doc("Further names under which loopback may be reached.")] = ()
    json_logs: Annotated[bool, doc("Print the server's log as JSON Lines. Read at start.")] = False
    otel: Annotated[bool, doc("Export a span for each request. Needs the `otel` extra. Read at start.")] = (
        False
    )


class StoreSettings(Settings, frozen=True):
    shorthand: ClassVar = "url"

    url: Annotated[
        str | None, doc("A `postgresql://` URL, to use instead of SQLite. A plain string stands for this.")
    ] = None
    lock_timeout: Annotated[
        Positive, doc("Seconds that a record waits for another writer before it is lost.")
    ] = 20
    connections: Annotated[Annotated[int, Meta(ge=2)], doc("The most that one process opens.")] = 8
    data_dir: Annotated[
        str | None, doc("The folder of the log. Unset, it is `graticule` in the user's data folder.")
    ] = None
    max_age_days: Annotated[Positive, doc("Records older than this are removed.")] = 30
    max_megabytes: Annotated[Positive, doc("Past this size the oldest records are removed.")] = 1024
    text: Annotated[bool, doc("Off: decisions are logged, and no message text.")] = True
    audit: Annotated[bool, doc("Keep a signed Merkle log. Once begun, a store's log always goes on.")] = False
    audit_key: Annotated[
        str | None, doc("Its private key, made if missing. Unset, it is in the data folder.")
    ] = None


class SummarySettings(Settings, frozen=True):
    shorthand: ClassVar = "model"

    model: Annotated[
        str, doc("The model that writes them, over Chat Completions. A plain string stands for this.")
    ]
    max_tokens: Annotated[Annotated[int, Meta(ge=20)], doc("The largest brief. A longer one is cut.")] = 2500
    input_tokens: Annotated[Annotated[int, Meta(ge=200)], doc("The most of the view that it is shown.")] = (
        16_000
    )


class LongTermSettings(Settings, frozen=True):
    cycle_days: Annotated[Positive, doc("Each cycle without use multiplies a fact's weight by 0.618.")] = 14
    summaries: Annotated[
        SummarySettings | None, doc("Have this model write the briefs, under any policy that has none.")
    ] = None


class UpstreamSettings(Settings, frozen=True):
    shorthand: ClassVar = "url"

    url: Annotated[str, doc("A base URL as an SDK takes it. A plain string stands for this.")] = ""
    provider: Annotated[
        str | None, doc("Go through LiteLLM to this provider of its, or with `auto` by the model's name.")
    ] = None
    options: Annotated[dict[str, Any], doc("Further arguments for LiteLLM, such as a region.")] = {}
    api_key_env: Annotated[
        str | None, doc("An environment variable with a key to send instead of the client's.")
    ] = None
    timeout: Annotated[Positive | None, doc("Overrides `server.timeout`.")] = None

    @property
    def holds_key(self) -> bool:
        """LiteLLM finds keys in the environment by itself."""
        return bool(self.api_key_env or self.provider)


class ModelSettings(Settings, frozen=True):
    upstream: Annotated[str | None, doc("Overrides `upstream`.")] = None
    policy: Annotated[str | None, doc("Overrides `policy`.")] = None
    budget: Annotated[Budget | None, doc("Overrides `budget`.")] = None
    window: Annotated[
        Annotated[int, Meta(ge=256)] | None, doc("The context window, if LiteLLM's table lacks the model.")
    ] = None
    ratio: Annotated[
        Annotated[float, Meta(ge=1, le=4)], doc("The model's tokens for each in `o200k_base`, until learned.")
    ] = 1.0
    profile: Annotated[
        Literal["portable", "openai", "anthropic", "anthropic_system", "anthropic_unbound"] | None,
        doc("What the provider allows. Unset, it follows from the model and the upstream."),
    ] = None


class Config(Settings, frozen=True):
    server: Annotated[ServerSettings, doc("The listening side.")] = ServerSettings()
    store: Annotated[StoreSettings, doc("The log and archive. Read at start.")] = StoreSettings()
    memory: Annotated[LongTermSettings, doc("Long-term memory and its upkeep.")] = LongTermSettings()
    upstream: Annotated[
        str | None, doc("A base URL, a name from `upstreams`, or `litellm`. Unset, each API's own provider.")
    ] = None
    upstreams: Annotated[dict[str, UpstreamSettings], doc("Upstreams by name.")] = {}
    policy: Annotated[str, doc("A policy's name or path.")] = "default"
    budget: Annotated[Budget | None, doc("Overrides the policy's budget.")] = None
    rules: Annotated[tuple[Rule, ...], doc("Standing rules, added to those of every policy.")] = ()
    models: Annotated[dict[str, ModelSettings], doc("Overrides by model name or glob; the first match.")] = {}
