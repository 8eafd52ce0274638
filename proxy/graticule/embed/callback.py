"""A callback for LiteLLM's proxy: `callbacks: graticule.embed.callback.handler`."""

from __future__ import annotations

import asyncio
import os
import sys
from typing import Any, Literal

from litellm.exceptions import BadRequestError
from litellm.integrations.custom_logger import CustomLogger

from graticule.embed.function import File, rewrite
from graticule.windows import guessed_window, window_of
from graticule.wire.document import Refusal

_DIALECTS: dict[str, Literal["chat", "messages", "responses"]] = {
    "completion": "chat", "acompletion": "chat", "anthropic_messages": "messages",
    "responses": "responses", "aresponses": "responses",
}  # fmt: skip
_FIELDS = (
    "model", "messages", "input", "system", "instructions", "tools", "functions", "response_format", "text",
    "max_tokens", "max_completion_tokens", "max_output_tokens", "thinking", "context_management",
    "previous_response_id", "conversation", "thread", "compaction", "reasoning_effort", "reasoning", "output_config",
    "resumption",
)  # fmt: skip
"""Those that a rewrite reads. LiteLLM keeps objects of its own beside them."""


class Callback(CustomLogger):
    def __init__(
        self, *, budget: int | str | None = None, policy: File | None = None, config: File | None = None
    ):
        super().__init__()
        self._budget, self._policy, self._config = budget, policy, config

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: dict[str, Any], call_type: Any
    ) -> dict[str, Any]:
        if (dialect := _DIALECTS.get(getattr(call_type, "value", call_type))) is None:
            return data
        body = {name: data[name] for name in _FIELDS if name in data}
        model = _model_behind(str(data.get("model")), getattr(user_api_key_dict, "team_id", None))
        try:
            result = await asyncio.to_thread(
                lambda: rewrite(
                    body,
                    budget=self._budget,
                    policy=self._policy,
                    config=self._config,
                    dialect=dialect,
                    model=model,
                )
            )
        except Refusal as problem:
            raise BadRequestError(problem.message, str(data.get("model")), "graticule") from None
        data.update(result.body)
        return data


def _model_behind(alias: str, team: str | None) -> str | None:
    """LiteLLM chooses among an alias's deployments only later, so the smallest window is the one to fit."""
    router = getattr(sys.modules.get("litellm.proxy.proxy_server"), "llm_router", None)
    deployments = router.get_model_list(model_name=alias, team_id=team) if router else None
    # An Azure deployment's name is itself an alias, for which LiteLLM has `base_model`.
    models: list[str] = [
        (deployment.get("model_info") or {}).get("base_model") or deployment["litellm_params"]["model"]
        for deployment in deployments or ()
    ]
    return min(models, key=lambda model: (window_of(model) or guessed_window(model)).tokens, default=None)


handler = Callback(
    budget=os.environ.get("GRATICULE_BUDGET") or None,
    policy=os.environ.get("GRATICULE_POLICY"),
    config=os.environ.get("GRATICULE_CONFIG"),
)
