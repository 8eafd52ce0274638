"""One call through the official SDK of each dialect, plain or streamed, giving the reply as plain data."""

import ssl
from contextlib import contextmanager
from functools import partial

import anthropic
import openai
from google import genai

from tests.servers import KEY

ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError)
_NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Loading the root certificates, which loopback has no use for, would take longer than a call."""


def client_of(kind, **options):
    """Of any of OpenAI's and Anthropic's classes."""
    library = anthropic if "Anthropic" in kind.__name__ else openai
    return kind(
        max_retries=0, timeout=30, http_client=library.DefaultHttpxClient(verify=_NO_ROOTS), **options
    )


def gemini_client(url, headers=None, **options):
    http = {"base_url": url.removesuffix("/v1"), "headers": headers, "timeout": 30_000}
    http |= {
        "client_args": {"verify": _NO_ROOTS},
        "async_client_args": {"verify": _NO_ROOTS, "ssl": _NO_ROOTS},
    }
    return genai.Client(**(options or {"api_key": KEY}), http_options=http)


@contextmanager
def sdk(dialect, url, *, stream=False, on_event=lambda event: None, client=None, **headers):
    if dialect == "gemini":
        with client or gemini_client(url, headers) as client:
            yield partial(_generate, client.models, on_event if stream else None)
        return
    kind, base = (
        (anthropic.Anthropic, url.removesuffix("/v1")) if dialect == "messages" else (openai.OpenAI, url)
    )
    with client or client_of(kind, base_url=base, api_key=KEY, default_headers=headers) as client:
        api = client.chat.completions if dialect == "chat" else getattr(client, dialect)

        def post(body):
            if not stream:
                return api.create(**body).to_dict()
            usage = {"stream_options": {"include_usage": True}} if dialect == "chat" else {}
            with api.stream(**body, **usage) as events:
                for event in events:
                    on_event(event)
                final = {"chat": "completion", "messages": "message", "responses": "response"}[dialect]
                return _plain(
                    getattr(events, f"get_final_{final}")().model_dump(exclude_none=True, warnings=False)
                )

        yield post


def _generate(models, on_event, body):
    config = {key: body[key] for key in ("tools", "toolConfig", "systemInstruction") if key in body}
    config |= {"automatic_function_calling": {"disable": True}, **body.get("generationConfig", {})}
    arguments, parts = {"model": body["model"], "contents": body["contents"], "config": config}, []
    for chunk in (
        models.generate_content_stream(**arguments) if on_event else [models.generate_content(**arguments)]
    ):
        if on_event:
            on_event(chunk)
        reply = chunk.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"sdk_http_response"})
        parts += [part for part in reply["candidates"][0]["content"]["parts"] if part != {"text": ""}]
    reply["candidates"][0]["content"]["parts"] = parts
    return reply


def _plain(value):
    """Without what the SDKs' stream helpers add for their own use."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if not key.startswith("parsed")}
    return [_plain(item) for item in value] if isinstance(value, list) else value
