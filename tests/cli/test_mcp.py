"""The real command, through the SDK's own client."""

import asyncio
import os
import re
import sys
from contextlib import closing

from mcp import Client, StdioServerParameters

from graticule.cli.mcp_tools import Tools, server_of
from graticule.store.store import Store
from tests import chats
from tests.servers import KEY, cli

LONG = chats.log(5, 600) + "\nthe zebra overflowed \ud800"


def using(data, *flags):
    arguments = ["-m", "graticule", "mcp", "--data-dir", str(data), *flags]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)))


async def said(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error is fails, result
    return result.content[0].text


def test_a_caller_reads_its_own_archive_and_memory_and_nobody_elses(host):
    server = host(3000)
    server.post(chats.body(chats.agent(*chats.step(LONG, command="./soak"), turns=14)))
    server.post(chats.body([chats.user("Give this chat a title.")]))
    server.post(
        chats.body([chats.user("The okapi is secret."), *chats.work(14)]), authorization="Bearer other"
    )
    foreign = server.cli("search", "okapi").output[:10]
    server.cli("memory", "add", "default", "The okapi lives in db-9.", "--key", "other")
    anchor = server.cli("memory", "add", "default", "Never push.", "--anchor", "--key", KEY).output.strip()
    mine, _, theirs = (record["conversation"] for record in server.records())

    async def session():
        async with using(server.data, "--key", KEY) as client:
            tools = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
            assert tools == {
                "search": True,
                "recall": True,
                "memories": True,
                "remember": False,
                "forget": False,
            }

            handle, line = re.match(
                r"(\w+) .* line (\d+)", await said(client, "search", query="zebra")
            ).groups()
            assert await said(client, "recall", handle=handle, lines=line) == "the zebra overflowed ?\n"
            pages = [await said(client, "recall", handle=handle, page=page) for page in (1, 2)]
            assert "".join(page.partition("\n")[2] for page in pages) == LONG.replace("\ud800", "?")
            assert "last page is 2" in await said(client, "recall", handle=handle, page=3, fails=True)
            assert "only 601 lines" in await said(client, "recall", handle=handle, lines="700", fails=True)

            read = re.search(r"turn 5, (\w+)", await said(client, "recall", handle="file/src/module_3.py"))[1]
            assert await said(client, "recall", handle=read) == chats.source(3)
            assert mine in await said(client, "recall", handle="task/1")
            assert "task" in await said(client, "recall", handle="task/99", fails=True)

            assert await said(client, "search", query="okapi") == "Nothing in the archive matches."
            assert "matches nothing" in await said(client, "recall", handle=foreign, fails=True)
            assert "no such" in await said(client, "recall", handle="task/1", conversation=theirs, fails=True)
            assert "okapi" not in await said(client, "memories")

            fact = await said(client, "remember", text="The staging database is db-7.")
            assert (await said(client, "memories", query="staging database")).startswith(f"{fact} (fact")
            assert "db-7" in server.cli("memory", "list", "default", "--key", KEY).output
            assert "2,000 characters" in await said(client, "remember", text="x" * 3000, fails=True)
            assert "only the user" in await said(client, "forget", id=anchor, fails=True)
            await said(client, "forget", id=fact)
            assert await said(client, "memories") == f"{anchor} (anchor): Never push."

        async with using(server.data, "--caller-of", theirs) as client:
            assert (await said(client, "search", query="okapi")).startswith(foreign)

    asyncio.run(session())
    assert "several callers" in server.cli("mcp").output


def test_started_on_an_empty_log_it_serves_the_first_caller_and_stays_with_it(host, tmp_path):
    async def session():
        async with Client(server_of(Tools(store, None, "default", 1))) as client:
            assert "nothing has gone through" in await said(client, "search", query="first", fails=True)
            server = host()
            server.post(chats.body([chats.user("The first caller.")]))
            alone = await said(client, "search", query="caller")
            server.post(chats.body([chats.user("The second caller.")]), authorization="Bearer other")
            assert "The first caller." in alone
            assert await said(client, "search", query="caller") == alone

    with closing(Store(tmp_path / "data")) as store:
        asyncio.run(session())


def test_without_the_sdk_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "`mcp` extra" in cli("mcp").output
