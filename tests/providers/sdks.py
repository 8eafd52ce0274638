"""One call through the official SDK of each dialect, plain or streamed, giving the reply as plain data."""

import ssl
from contextlib import contextmanager

import anthropic
import openai

from tests.servers import KEY

ERRORS = (openai.APIError, anthropic.APIError)
_NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@contextmanager
def sdk(dialect, url, *, stream=False, on_event=lambda event: None, **headers):
    library, kind, base = (
        (anthropic, anthropic.Anthropic, url.removesuffix("/v1"))
        if dialect == "messages"
        else (openai, openai.OpenAI, url)
    )
    # Loading the root certificates, which loopback has no use for, would take longer than the call.
    http = library.DefaultHttpxClient(verify=_NO_ROOTS)
    with kind(
        base_url=base, api_key=KEY, max_retries=0, timeout=30, default_headers=headers, http_client=http
    ) as client:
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


def _plain(value):
    """Without what the SDKs' stream helpers add for their own use."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if not key.startswith("parsed")}
    return [_plain(item) for item in value] if isinstance(value, list) else value
