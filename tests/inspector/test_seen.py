"""A line is shown as seen if and only if it was sent. What was sent is read here from the bytes alone."""

import json
import re
from contextlib import suppress

import pytest

from graticule.engine import quotations
from tests import chats
from tests.inspector import sessions
from tests.inspector.logs import ask, conversing, find, get, rewritten
from tests.providers.formats import ALL_DIALECTS, PATHS, in_dialect


def strings(value, key=""):
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value) if key == "arguments" else value
    if isinstance(value, dict):
        return [text for name, item in value.items() for text in strings(item, name)]
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [value] if isinstance(value, str) else []


def is_in(line, sent):
    edges = (r"\b" if re.match(r"\w", edge) else "" for edge in (line[0], line[-1]))
    return line in sent and bool(re.search(re.escape(line).join(edges), sent))


def said(line):
    """Without its number, or the name of the argument that it is."""
    return re.sub(r"^\s*\d+→|^(call \w+$|(command|file_path|\w+_string|content|status):)", "", line).strip()


@pytest.mark.parametrize(("seed", "dialect"), list(enumerate(ALL_DIALECTS)))
def test_a_line_is_shown_as_seen_if_and_only_if_it_was_sent(store, inspector, seed, dialect):
    rewrites, fates = conversing(store, sessions.coding(seed), 2600, dialect), set()
    rewrite = next(r for r in rewrites[::-1] if any(row.fate == "recalled" for row in r.transaction.rows))

    name, sent = rewrite.record.id, "\n".join(strings(json.loads(rewrite.body)))
    messages = [m for m in get(inspector, f"requests/{name}")["messages"] if m["index"] is not None]
    assert [m["fate"] for m in messages] == [row.fate for row in rewrite.transaction.rows]
    for message in messages[seed % 2 :: 2] + [m for m in messages if m["fate"] == "recalled"]:
        lines = get(inspector, f"requests/{name}/originals/{message['handle']}?message={message['index']}")[
            "lines"
        ]
        written = [line for line in lines if said(line["text"])]
        seen = [line["sent"] in ("here", "elsewhere") for line in written]
        assert seen == [is_in(said(line["text"]), sent) for line in written]
        assert all(line["text"][start:stop] in sent for line in lines for start, stop in line["spans"])
        assert (message["lines"], message["lines_sent"]) == (len(seen), sum(seen))
        is_quoted = any(line["sent"] in ("here", "partly") for line in lines)
        assert is_quoted == (message["fate"] != "archived"), message
        fates.add(message["fate"])
    for message in messages[3::9]:
        line = said(store.recall(message["handle"])[0].text.split("\n")[-1])
        assert not line or find(inspector, name, line)["held"] == is_in(line, sent)

    assert fates >= {"kept", "digested", "recalled", "archived"}


def test_a_message_of_which_only_names_were_sent_is_not_in_the_digest():
    session, names = chats.Session(2000), [f"QuotaLeaseHandler{n}" for n in range(6)]
    imports = "from app import (\n" + "".join(f"    {name},\n" for name in names) + ")"
    message = (
        session.rewriter.dialects["chat"]
        .parse(json.dumps(chats.body([chats.user(imports)])).encode())
        .history[0]
    )

    for digest, is_quoted in (
        (f"[turn 1] app.py: {', '.join(names)}", False),
        (f"[turn 1, ab] cat app.py\n{imports}", True),
    ):
        assert bool(quotations.Quotation(quotations.by_turn(digest)[1]).amount(message)) is is_quoted


@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_the_whole_prompt_has_every_text_that_was_sent_and_downloads_as_it_was(
    inspector, host, upstream, dialect
):
    host(2600).post(in_dialect(dialect, sessions.coding(turns=12)), PATHS[dialect])
    name, [call] = get(inspector, "requests")["requests"][0]["id"], upstream.calls[-1:]

    parts = [part for own in get(inspector, f"requests/{name}/prompt")["sections"] for part in own["parts"]]
    shown, sent = "\n".join(part["text"] for part in parts), strings(call.json)
    assert [text for text in sent if " " in text and text not in shown] == []
    assert all(part["text"] in sent for part in parts if part["kind"] == "text")
    assert ask(inspector, f"requests/{name}/body").body == call.body


def test_the_whole_prompt_has_tools_thinking_and_images(store, inspector):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": sessions.PIXEL}}
    remote = {"type": "image", "source": {"type": "url", "url": "https://example.test/a.png"}}
    thought = [{"type": "thinking", "thinking": "It is one pixel.", "signature": "c2ln"}, {"type": "redacted_thinking", "data": "c2VhbGVk"}, {"type": "text", "text": "A dot."}]  # fmt: skip
    messages = [chats.user([image, remote]), chats.assistant(thought), chats.user("Sure?")]
    tools = [{"name": "zoom", "description": "Looks closer.", "input_schema": {"type": "object"}}]
    record = rewritten(store, chats.body(messages, tools=tools), dialect="messages", budget=9000)

    parts = [
        part for own in get(inspector, f"requests/{record.id}/prompt")["sections"] for part in own["parts"]
    ]
    assert [part["kind"] for part in parts] == [
        "tool",
        "image",
        "file",
        "thinking",
        "thinking",
        "text",
        "text",
    ]
    assert [part["picture"] for part in parts if part["picture"]] == [
        f"data:image/png;base64,{sessions.PIXEL}"
    ]
    for line, zone in ("Looks closer.", "tool"), ("It is one pixel.", "thinking"):
        assert [place["zone"] for place in find(inspector, record.id, line)["places"]] == [zone]


def test_a_lost_line_is_traced_to_the_collection_at_which_it_left(store, inspector):
    rewrites = conversing(store, chats.agent(turns=24))
    sent = ["\n".join(strings(json.loads(rewrite.body))) for rewrite in rewrites]
    lost = [line for n in (0, 8, 14) for line in chats.log(n).split("\n")[5::12] if line not in sent[-1]]

    assert lost
    for line in lost:
        last = max(n for n, text in enumerate(sent) if line in text)
        found = find(inspector, rewrites[-1].record.id, f"  {line.replace(' ', '  ')} ")
        assert (found["held"], found["left"]["turn"]) == (False, last + 1)
        assert found["left"]["request"] == rewrites[last + 1].record.id
        assert found["left"]["last_held"]["request"] == rewrites[last].record.id
        assert found["left"]["source"]["reason"]
    unknown = find(inspector, rewrites[-1].record.id, "Never said.")
    assert (unknown["held"], unknown["sources"], unknown["left"]) == (False, [], None)


def test_a_line_that_was_cut_on_arrival_was_never_held(store, inspector):
    output = chats.log(77, 400)
    rewrites = conversing(store, chats.agent(*chats.step(output), turns=8))
    line = next(own for own in output.split("\n") if not any(own.encode() in r.body for r in rewrites))

    left = find(inspector, rewrites[-1].record.id, line)["left"]
    assert (left["turn"], left["last_held"], left["source"]["fate"]) == (1, None, "shortened")


def test_a_forks_line_is_traced_into_the_conversation_that_it_left(store, inspector):
    history = chats.agent(turns=14)
    rewrites = conversing(store, history)
    fork = chats.Session(2000, store=store).rewrite([*history[:-4], *chats.says("Try it another way.")])
    line = next(own for own in chats.log(0).split("\n") if own.encode() not in fork.body)

    assert fork.record.conversation != rewrites[0].record.conversation
    assert find(inspector, fork.record.id, line)["left"]["last_held"]["request"] in {
        r.record.id for r in rewrites
    }


def test_in_shadow_mode_the_model_saw_the_original(inspector, host, upstream):
    host(2000, shadow=True).post(chats.body(chats.agent(turns=12)))
    name, line = get(inspector, "requests")["requests"][0]["id"], chats.log(0).split("\n")[9]

    assert "archived" in {message["fate"] for message in get(inspector, f"requests/{name}")["messages"]}
    assert find(inspector, name, line)["held"]
    assert ask(inspector, f"requests/{name}/body").body == upstream.calls[-1].body


def test_every_stated_rule_is_listed_with_where_it_stands_and_any_doubt(store, inspector):
    history = [
        *sessions.coding(turns=12),
        *chats.says("Always use port 8080."),
        *chats.says("Actually, use port 9090."),
    ]
    rewrite = chats.Session(2600, store=store).rewrite(history)

    state = get(inspector, f"requests/{rewrite.record.id}/state")
    rules = {rule["text"]: rule for rule in state["rules"]}
    assert sessions.RULE.encode() in rewrite.body
    assert rules[sessions.RULE]["zone"] == "quoted"
    assert (rules[sessions.RULE]["doubt"]["kind"], rules[sessions.RULE]["doubt"]["text"]) == ("perhaps", "That is fine, carry on.")  # fmt: skip
    assert "9090" in rules["Always use port 8080."]["doubt"]["text"]
    assert [c["subject"] for c in state["claims"] if c["quote"] == sessions.RULE] == ["forbidden: edit anything under vendor/"]  # fmt: skip


def test_open_work_and_the_account_say_how_much_of_them_was_sent(coded):
    inspector, (*_, rewrite) = coded
    state, sent = (
        get(inspector, f"requests/{rewrite.record.id}/state"),
        "\n".join(strings(json.loads(rewrite.body))),
    )

    [todos] = [item for item in state["open_work"] if item["kind"] == "todos"]
    steps = [step for task in state["account"] for step in task["steps"]]
    assert "Patch the tokenizer" in todos["text"]
    assert steps
    assert todos["lines_sent"] == sum(todo["content"] in sent for todo in sessions.TODOS) == 2
    for item in steps:
        assert item["lines_sent"] == sum(
            is_in(own.strip(), sent) for own in item["text"].split("\n") if own.strip()
        )
