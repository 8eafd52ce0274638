"""Walks the installed SDKs' unions, so that a release which adds a type fails here until it is classified."""

from typing import Annotated, Union, get_args, get_origin, get_type_hints

import pytest
from anthropic import types as anthropic
from anthropic.types import beta as anthropic_beta
from google.genai import types as gemini
from openai.types import beta as openai_beta
from openai.types import chat, responses

from graticule.wire.messages.blocks import CARRIED, HANDLED
from graticule.wire.responses.items import KINDS
from graticule.wire.responses.stream import OF_NO_ITEM


def members(union):
    if get_origin(union) in (Annotated, Union):
        inner = get_args(union)[:1] if get_origin(union) is Annotated else get_args(union)
        return [member for each in inner for member in members(each)]
    return [union]


def literals(hint):
    return (
        [hint] if isinstance(hint, str) else [value for inner in get_args(hint) for value in literals(inner)]
    )


def names(member):
    fields = getattr(member, "model_fields", None)
    return literals(fields["type"].annotation if fields else get_type_hints(member)["type"])


def types_in(*unions):
    return {name for union in unions for member in members(union) for name in names(member)}


def test_every_responses_item_has_a_kind():
    unions = (responses.ResponseInputItem, responses.ResponseOutputItem)
    betas = (openai_beta.BetaResponseInputItem, openai_beta.BetaResponseOutputItem)
    assert types_in(*unions, *betas) == set(KINDS)


def test_every_messages_block_has_a_rule_or_is_known_to_need_none():
    unions = (anthropic.ContentBlockParam, anthropic_beta.BetaContentBlockParam)
    assert types_in(*unions) == {*HANDLED, *CARRIED}


@pytest.mark.parametrize("union", [responses.ResponseStreamEvent, openai_beta.BetaResponseStreamEvent])
def test_every_responses_event_belongs_to_an_item_or_is_known(union):
    loose = types_in(*(event for event in members(union) if "output_index" not in event.model_fields))
    states = ("created", "queued", "in_progress", "completed", "incomplete", "failed")

    assert {name for name in loose if not name.startswith(OF_NO_ITEM)} == {
        "error",
        *(f"response.{s}" for s in states),
    }


@pytest.mark.parametrize(
    ("found", "known"),
    [
        pytest.param(
            types_in(anthropic.RawMessageStreamEvent, anthropic_beta.BetaRawMessageStreamEvent),
            "message_start message_delta message_stop content_block_start content_block_delta content_block_stop",
            id="wire/messages/stream.py, events",
        ),
        pytest.param(
            types_in(anthropic.RawContentBlockDelta, anthropic_beta.BetaRawContentBlockDelta),
            "text_delta input_json_delta citations_delta thinking_delta signature_delta compaction_delta",
            id="wire/messages/stream.py, deltas",
        ),
        pytest.param(
            types_in(chat.ChatCompletionContentPartParam),
            "text image_url input_audio file",
            id="wire/attachments.py",
        ),
        pytest.param(
            types_in(chat.ChatCompletionMessageToolCallUnion), "function custom", id="wire/chat/replies.py"
        ),
        pytest.param(
            set(chat.chat_completion_chunk.ChoiceDelta.model_fields),
            "role content refusal audio tool_calls function_call",
            id="wire/chat/stream.py",
        ),
        pytest.param(
            {name for name in gemini.Part.model_fields if not name.endswith("_metadata")},
            """text thought thought_signature function_call function_response inline_data file_data executable_code
            code_execution_result tool_call tool_response audio_transcription media_resolution media_processing""",
            id="wire/gemini/parts.py",
        ),
    ],
)
def test_a_file_that_reads_a_union_without_a_table_has_been_checked_against_all_of_it(found, known):
    assert found == set(known.split())
