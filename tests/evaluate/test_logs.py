import gzip
import json
import re

import pytest

from graticule import tokens
from graticule.evaluate.sources import Library
from graticule.wire import dialects
from graticule.wire.compression import zstd
from tests.evaluate import logs
from tests.evaluate.logs import TASK, WRITERS, claude_reply, claude_user, lines, saved, script

DIALECTS = dialects(tokens.count)
TURNS = script(4)


def read(*paths):
    library = Library(DIALECTS)
    return [session for source in library.named(paths) for session in library.sessions(source)], library


def prompts(*paths):
    """For each session, the texts of the messages that each request held."""
    found = []
    for session in read(*paths)[0]:
        histories, dialect = {None: []}, DIALECTS[session.template.dialect]
        for step in session.steps:
            histories[step] = (
                step.compaction.history if step.compaction else histories[step.previous] + step.added
            )
        requests = (
            dialect.reparsed(session.template, histories[step]) for step in session.steps if step.counts
        )
        found.append([[message.text for message in request.history] for request in requests])
    return found


def said(turns):
    return [text for turn in turns for text in (turn.text, turn.output)]


EXPECTED = [[TASK, *said(TURNS[:n])] for n in range(4)]


@pytest.fixture
def log(tmp_path):
    return lambda records, name="log.jsonl": saved(tmp_path / name, records)


@pytest.mark.parametrize("agent", WRITERS)
def test_a_log_gives_the_requests_that_the_agent_made(agent, log):
    path = log(WRITERS[agent](TURNS))
    (session,), library = read(path)

    assert prompts(path) == [EXPECTED]
    assert [source.agent for source in Library(DIALECTS).named([path])] == [agent]
    assert [(s.call.model, s.call.time, *s.call.usage[:2]) for s in session.steps] == [
        (logs.MODEL, t.time, t.prompt, t.cached) for t in TURNS
    ]
    assert session.template.fixed_tokens * session.ratio == pytest.approx(logs.FIXED, abs=10)
    assert library.notes == library.problems == []


@pytest.mark.parametrize("agent", WRITERS)
def test_a_compaction_restarts_the_history_and_keeps_what_it_replaced(agent, log):
    turns = script(4, compact_at=2)
    path = log(WRITERS[agent](turns))
    ((*_, first, second),), (session,) = prompts(path), read(path)[0]

    assert len(first) == 1 and turns[2].summary in first[0]
    assert second == [*first, *said(turns[2:3])]
    assert b"so far" not in b"".join(piece.data for step in session.steps for piece in step.added)


@pytest.mark.parametrize("agent", WRITERS)
def test_unknown_records_and_damaged_lines_are_skipped(agent, tmp_path):
    first, *rest = WRITERS[agent](TURNS)
    text = lines([{"type": "novelty"}, first, {"type": "novelty", "payload": {}, "data": {}}, [1], *rest])
    (path := tmp_path / "log").write_bytes(text.encode() + '{"type": "user", "text": "é'.encode()[:-1])

    assert prompts(path) == [EXPECTED]
    assert read(path)[1].notes == [f"{path}: skipped 2 damaged records"]


@pytest.mark.parametrize(
    "save",
    [
        lambda records: lines(records).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda records: lines(records).encode("utf-16"),
        lambda records: gzip.compress(lines(records).encode()),
        lambda records: zstd.compress(lines(records).encode()),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records).encode(),
        lambda records: json.dumps(records).encode(),
    ],
    ids=["BOM and CRLF", "utf-16", "gzip", "zstd", "indented", "array"],
)
def test_a_log_reads_alike_however_it_was_saved(save, tmp_path):
    (path := tmp_path / "log").write_bytes(save(logs.claude(TURNS)))
    assert prompts(path) == [EXPECTED]


def test_the_models_way_of_counting_is_taken_from_the_usage(log):
    turns = script(30)
    for turn in turns:
        turn.prompt = round(1.3 * turn.prompt)
    (session,), _ = read(log(logs.claude(turns)))

    assert session.ratio == pytest.approx(1.3, abs=0.06)
    assert session.template.fixed_tokens * session.ratio == pytest.approx(1.3 * logs.FIXED, abs=10)


def test_claude_code_branches_parallel_results_and_errors(log):
    calls = [{"type": "tool_use", "id": name, "name": "bash", "input": {}} for name in "ab"]
    a, b = ([{"type": "tool_result", "tool_use_id": name, "content": f"out {name}"}] for name in "ab")
    error = {"type": "assistant", "message": {"id": "e", "model": "<synthetic>", "content": "API Error"}}
    records = [
        claude_user(TASK), *claude_reply(TURNS[0], *calls), claude_user(b), claude_user(a, parentUuid="r1"), error,
        *claude_reply(TURNS[1], "Both ran."), claude_user("Go left."), *claude_reply(TURNS[2], "Left."),
        claude_user("Go right.", parentUuid="r6"), *claude_reply(TURNS[3], "Right."),
    ]  # fmt: skip
    trunk = [TASK, "", "out b", "out a"]

    assert prompts(log(logs.chained(records, "uuid", "parentUuid"))) == [
        [[TASK], trunk, [*trunk, "Both ran.", "Go left."], [*trunk, "Both ran.", "Go right."]]
    ]


def test_claude_code_subagents_are_followed_in_the_file_and_beside_it(log, tmp_path):
    inline = [
        claude_user("Look here.", uuid="s0", parentUuid=None),
        {**claude_reply(script(9)[8], "Seen.")[0], "uuid": "s1", "parentUuid": "s0"},
    ]
    main = logs.claude(TURNS)
    path = log([*main[:3], *({**record, "isSidechain": True} for record in inline), *main[3:]], "one.jsonl")
    log(logs.claude(script(2, start=1)), "one/subagents/agent-1.jsonl")
    log([{"agentType": "Explore"}], "one/subagents/agent-1.meta.json")

    assert prompts(path) == [EXPECTED, [["Look here."]], EXPECTED[:2]]
    assert len(read(tmp_path, path)[0]) == 3
    assert read(tmp_path)[1].problems == []


@pytest.mark.parametrize("agent", ["Claude Code", "Codex"])
def test_what_a_fork_copied_is_counted_once(agent, log):
    turns = script(6)
    fork = WRITERS[agent](turns)
    if agent == "Codex":
        fork[0]["payload"] |= {"id": "fork", "forked_from_id": fork[0]["payload"]["id"]}
        fork = [{**record, "timestamp": "2026-12-01T00:00:00Z"} for record in fork]

    assert list(map(len, prompts(log(WRITERS[agent](turns[:4]), "a"), log(fork, "b")))) == [4, 2]


def test_codex_rollbacks_early_usage_and_a_summary_logged_as_a_reply(log):
    def item(role, text):
        return {"type": "response_item", "payload": logs.codex_says(role, text)}

    def counted(prompt):
        return {
            "type": "event_msg",
            "payload": {"type": "token_count", "info": {"last_token_usage": {"input_tokens": prompt}}},
        }

    path = log([
        item("user", "One."), counted(100), item("assistant", "1"),
        item("user", "<environment_context/>"), item("user", "Two."), item("assistant", "2"), counted(200),
        {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
        item("user", "Three."), item("assistant", "3"), counted(300),
        item("user", "Four."), item("assistant", "In short."), counted(400),
        {"type": "compacted", "payload": {"message": "So far: In short."}}, item("assistant", "4"), counted(150),
    ])  # fmt: skip
    steps = read(path)[0][0].steps

    assert prompts(path)[0][2:] == [["One.", "1", "<environment_context/>", "Three."], ["So far: In short."]]
    assert [step.call.usage.prompt for step in steps] == [100, 200, 300, 150]
    assert steps[-1].compaction.usage.prompt == 400


def test_pi_branches_and_keeps_the_end_of_what_it_compacts(log):
    records = logs.pi(script(4, compact_at=2))
    next(record for record in records if record["type"] == "compaction")["firstKeptEntryId"] = "r3"
    branch = {"type": "branch_summary", "id": "b", "parentId": "r2", "summary": "That failed."}
    (found,) = prompts(log([*records, branch, {**records[-1], "id": "c", "parentId": "b"}]))

    assert found[2][1:] == said(TURNS[1:2])
    assert found[4] == [*EXPECTED[1], "That failed."]


def test_pis_first_format_has_no_ids(log):
    header, *records = logs.pi(TURNS)
    assert prompts(
        log([header, *({k: v for k, v in r.items() if k not in ("id", "parentId")} for r in records)])
    ) == [EXPECTED]


def test_gemini_cli_as_one_document_and_with_a_rewind(log, tmp_path):
    header, *records = logs.gemini(TURNS)
    messages = list({record["id"]: record for record in records if "id" in record}.values())
    (document := tmp_path / "chat.json").write_text(json.dumps({**header, "messages": messages}, indent=2))
    echo = {"id": "e", "type": "user", "content": messages[1]["toolCalls"][0]["result"]}
    again = [
        {"$rewindTo": "g1"},
        echo,
        {"id": "v", "type": "user", "content": "Again."},
        {**messages[-1], "id": "w"},
    ]

    assert prompts(document) == [EXPECTED]
    assert prompts(log([header, {"$set": {"messages": messages}}, *again])) == [
        [*EXPECTED, [*EXPECTED[1], "Again."]]
    ]


def test_opencodes_database_is_read_and_not_changed(tmp_path):
    path = logs.opencode_database(
        tmp_path / "a #1" / "opencode.db", logs.opencode(TURNS), logs.opencode(script(2, start=1))
    )
    before = path.read_bytes()

    assert prompts(tmp_path) == [EXPECTED, EXPECTED[:2]]
    assert path.read_bytes() == before


def test_copilot_cli_shares_out_its_totals_and_keeps_subagents_apart(log):
    turns = script(8)
    records = [record for record in logs.copilot(turns) if record["type"] != "session.usage_record"]
    usage = {"inputTokens": sum(t.prompt for t in turns), "cacheReadTokens": sum(t.cached for t in turns)}
    totals = {
        "modelMetrics": {logs.MODEL: {"requests": {"count": 8}, "usage": usage}},
        "systemTokens": 1500,
        "toolDefinitionsTokens": 500,
    }
    records[2]["data"]["toolRequests"][0]["arguments"]["prompt"] = "Look here."
    helper = {
        "type": "assistant.message",
        "data": {"parentToolCallId": "c0", "content": "Seen.", "model": "other"},
    }
    path = log([*records[:3], helper, *records[3:], {"type": "session.shutdown", "data": totals}])
    main, _ = read(path)[0]

    assert prompts(path)[1] == [["Look here."]]
    assert sum(step.call.usage.prompt for step in main.steps) == pytest.approx(usage["inputTokens"], abs=4)
    assert sum(step.call.usage.cached for step in main.steps) == pytest.approx(
        usage["cacheReadTokens"], abs=4
    )
    assert [step.call.usage.prompt for step in main.steps] == pytest.approx(
        [t.prompt for t in turns], rel=0.15
    )


@pytest.mark.parametrize("agent", ["opencode", "Gemini CLI"])
def test_a_fault_in_one_message_of_a_document_spoils_no_other(agent, log):
    if agent == "opencode":
        (document,) = logs.opencode(TURNS)
        document["messages"].insert(2, {"info": {"role": "user"}, "parts": [None]})
    else:
        header, *records = logs.gemini(TURNS)
        document = {**header, "messages": list({r["id"]: r for r in records if "id" in r}.values())}
        document["messages"][2]["tokens"]["input"] = "n/a"
    path = log([document])

    assert prompts(path)[0][-1] == EXPECTED[-1]
    assert read(path)[1].notes == [f"{path}: skipped 1 damaged record"]


def test_a_reply_is_paid_for_even_if_the_log_lacks_what_it_answered(log):
    assert len(prompts(log(logs.claude(TURNS)[1:]))[0]) == len(TURNS)


@pytest.mark.parametrize("agent", ["Claude Code", "Copilot CLI"])
def test_replies_whose_ids_were_scrubbed_stay_apart(agent, tmp_path):
    (path := tmp_path / "log").write_text(re.sub(r'"[mac]\d"', '"REDACTED"', lines(WRITERS[agent](TURNS))))
    assert prompts(path) == [EXPECTED]
