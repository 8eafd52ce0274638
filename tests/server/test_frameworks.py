"""Agent frameworks, each running its own tool loop through the proxy."""

import asyncio
from itertools import count

import pytest

from tests import chats
from tests.providers.fake import looping
from tests.providers.formats import DIALECTS, MODELS
from tests.servers import KEY

pytestmark = pytest.mark.filterwarnings("ignore")
TURNS = 24
seeds = count()


def bash(command: str) -> str:
    """Run a shell command."""
    return chats.source(next(seeds))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_langchain(host, provider, dialect):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    provider.model, url = looping(TURNS), host(3000).url
    common = {"model": MODELS[dialect], "api_key": KEY, "max_retries": 0, "streaming": True}
    if dialect == "messages":
        model = ChatAnthropic(
            base_url=url.removesuffix("/v1"), thinking={"type": "adaptive"}, max_tokens=100, **common
        )
    else:
        model = ChatOpenAI(base_url=url, use_responses_api=dialect == "responses", **common)
    result = create_agent(model, [bash]).invoke({"messages": [chats.user("Fix the build.")]})

    assert result["messages"][-1].text == "All done."
    provider.assert_bounded(dialect, 3000)


@pytest.mark.parametrize(("dialect", "chained"), [("chat", False), ("responses", False), ("responses", True)])
def test_the_openai_agents_sdk(host, provider, dialect, chained):
    import agents
    import openai

    provider.model, url = looping(TURNS), host(3000).url
    kind = agents.OpenAIChatCompletionsModel if dialect == "chat" else agents.OpenAIResponsesModel

    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0) as client:
            agent = agents.Agent(
                "Fixer", model=kind(MODELS[dialect], client), tools=[agents.function_tool(bash)]
            )
            result = agents.Runner.run_streamed(
                agent, "Fix the build.", max_turns=TURNS + 1, auto_previous_response_id=chained
            )
            async for _ in result.stream_events():
                pass
            return result.final_output

    assert asyncio.run(run()) == "All done."
    provider.assert_bounded(dialect, 3000)
