"""A Chat request to any provider that LiteLLM knows. LiteLLM is slow to import, so only a route does."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib import import_module
from typing import Any

from graticule.server.client import Headers
from graticule.server.upstream import Reply
from graticule.settings.schema import UpstreamSettings
from graticule.wire.document import Refusal, decode
from graticule.wire.request import Json
from graticule.wire.sse import event

_PARAMETERS = frozenset(
    """model messages tools tool_choice parallel_tool_calls functions function_call stream stream_options n stop
    temperature top_p top_k seed max_tokens max_completion_tokens presence_penalty frequency_penalty logit_bias
    logprobs top_logprobs response_format reasoning_effort thinking verbosity modalities audio prediction user
    service_tier web_search_options store safety_identifier prompt_cache_key prompt_cache_retention""".split()  # noqa: SIM905
)
"""Only these are passed on. LiteLLM's other arguments could redirect the call, and the key with it."""
_FOR_CLAUDE = ("cache_control", "output_config", "context_management", "speed")
_FOR_OPENAI = ("prompt_cache_options", "metadata", "moderation")
"""LiteLLM would pass these on to providers that refuse them, and keep `metadata` for its own use."""
_HEADERS = (b"anthropic-beta", b"openai-beta")
_OFFLINE = (
    "LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "LITELLM_LOCAL_BLOG_POSTS",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS", "LITELLM_LOCAL_POLICY_TEMPLATES", "LITELLM_TELEMETRY_DISABLED",
)  # fmt: skip


@cache
def load() -> Any:
    for name in _OFFLINE:
        os.environ.setdefault(name, "True")
    # In its default mode it would read keys from a .env file in the working folder.
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info, litellm.telemetry = True, False
    return litellm


@asynccontextmanager
async def call(
    upstream: UpstreamSettings,
    key: str | None,
    client_key: str | None,
    body: bytes,
    headers: Headers | None = None,
) -> AsyncIterator[Reply]:
    """With no key of the route's own, the provider's usual variable comes first, and then the client's."""
    litellm = await asyncio.to_thread(load)
    request = decode(body, None, 0)
    stream: Any = None
    try:
        arguments = _arguments(litellm, upstream, request, headers or [])
        if key is None and not litellm.validate_environment(arguments["model"])["keys_in_environment"]:
            key = None if arguments["model"].startswith(("bedrock", "vertex_ai")) else client_key
        settings = {
            "api_key": key,
            "api_base": upstream.url or None,
            "timeout": upstream.timeout,
            "max_retries": 0,
        }
        answer = await litellm.acompletion(**{**settings, "drop_params": True, **arguments})
        if arguments.get("stream"):
            # Some providers' errors surface only with the first chunk, and still deserve their status.
            stream = answer
            reply = Reply(
                200, [(b"content-type", b"text/event-stream")], _events(await anext(stream), stream)
            )
        else:
            reply = Reply.of_json(200, answer.model_dump(mode="json", warnings=False))
    except Exception as error:  # LiteLLM passes on whatever its many clients raise.
        reply = _failure(error)
    try:
        yield reply
    finally:
        if stream is not None:
            await stream.aclose()


def _arguments(litellm: Any, upstream: UpstreamSettings, request: Json, headers: Headers) -> Json:
    model = str(request.get("model"))
    if upstream.provider != "auto":
        model = f"{upstream.provider}/{model.removeprefix(f'{upstream.provider}/')}"
    arguments = {name: value for name, value in request.items() if name in _PARAMETERS} | {"model": model}
    provider = upstream.options.get("custom_llm_provider") or litellm.get_llm_provider(model)[1]
    if provider == "anthropic" or "claude" in model:
        arguments |= {name: request[name] for name in _FOR_CLAUDE if name in request}
        if isinstance(metadata := request.get("metadata"), dict) and "user_id" in metadata:
            arguments["metadata"] = {"user_id": metadata["user_id"]}
    added = {"extra_headers": _betas(headers)}
    if provider in ("openai", "azure"):
        added["extra_body"] = {name: request[name] for name in _FOR_OPENAI if name in request}
    # The route's own options outrank the client's, and its headers stand beside the client's.
    merged = {name: values | upstream.options.get(name, {}) for name, values in added.items() if values}
    return arguments | upstream.options | merged


def _betas(headers: Headers) -> Json:
    """A header may come several times."""
    values = {name.decode(): b",".join(v for key, v in headers if key == name) for name in _HEADERS}
    return {name: value.decode("latin-1") for name, value in values.items() if value}


async def _events(first: Any, rest: Any) -> AsyncIterator[bytes]:
    yield _event(first)
    try:
        async for chunk in rest:
            yield _event(chunk)
    except Exception as error:
        raise Refusal(_message(error), None, "upstream_error", 502) from None
    yield b"data: [DONE]\n\n"


def _event(chunk: Any) -> bytes:
    return event(chunk.model_dump(mode="json", exclude_none=True, warnings=False))


def _message(error: Exception) -> str:
    return str(getattr(error, "message", None) or error).partition("\nTraceback")[0]


def _failure(error: Exception) -> Reply:
    name, given = type(error).__name__, getattr(error, "status_code", 0)
    status = {"Timeout": 504, "APIConnectionError": 502}.get(name, given if given in range(400, 600) else 502)
    code = "context_length_exceeded" if name == "ContextWindowExceededError" else name
    kind = "invalid_request_error" if status < 500 else "server_error"
    reply = Reply.of_json(
        status, {"error": {"message": _message(error), "type": kind, "param": None, "code": code}}
    )
    if wait := (getattr(error, "litellm_response_headers", None) or {}).get("retry-after"):
        reply.headers.append((b"retry-after", str(wait).encode("latin-1", "replace")))
    return reply
