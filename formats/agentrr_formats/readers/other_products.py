"""Products that agentrr has no reader for. They are known only so as to be refused by name.

Each writes what a generic reader, or another product's, would take for its own and get wrong.

Real files of Copilot CLI, Gemini CLI, Inspect AI, Kimi Code, Qwen Code, SWE-agent and VS Code were
tried. The other layouts are from memory.
"""

import re
from collections.abc import Iterator

from agentrr.model import Json
from agentrr.model.paths import Pattern, parse_path, select
from agentrr.text.jsontext import text_of
from agentrr_formats.parsing.framing import samples
from agentrr_formats.parsing.json_values import objects

_INSPECT = "an Inspect AI log"
# A zip's first member is named at byte 30.
_INSPECT_ARCHIVE = re.compile(
    rb"PK\x03\x04.{26}(_journal/|header\.json|summaries\.json|samples/[^/]*_epoch_)", re.DOTALL
)
# The fields that one of a file's first records has. `=` gives the start of a value.
_SIGNATURES = [
    (_INSPECT, "eval.task"),
    (_INSPECT, "epoch target messages"),
    ("a SWE-agent trajectory", "trajectory[0].action trajectory[0].observation"),
    ("a SWE-agent trajectory", "environment trajectory history"),
    ("a Cline or Roo Code task's display log", "ts type=say say"),
    ("a Copilot CLI session", "type=session.start data.sessionId"),
    ("a Copilot CLI session", "type=tool.execution_start parentId data.toolCallId"),
    ("a Cursor CLI session", "type=tool_call subtype call_id tool_call session_id"),
    ("a Gemini CLI session", "sessionId projectHash"),
    ("a Gemini CLI session", "id timestamp type=gemini content"),
    ("a Kimi Code session", "type=metadata protocol_version created_at"),
    ("a VS Code chat session", "requesterUsername requests"),
    ("an opencode session", "info.id=ses_ messages[0].info"),
    ("an OpenHands trajectory", "id source=agent action args message"),
    ("a Qwen Code session", "uuid parentUuid sessionId message.parts"),
    ("an AutoGen result", "messages[0].source messages[0].type=TextMessage"),
    ("a list of Letta messages", "date message_type=user_message"),
    ("a Semantic Kernel chat history", "messages[0].items[0].content_type"),
    ("a Vapi call", "assistantId messages[*].role=bot"),
    ("a Cloudflare AI Gateway log", "result[0].request_head"),
    ("the output of an OpenAI batch", "id=batch_req_ custom_id"),
    ("an OpenAI Assistants thread", "object=thread.message"),
    ("an OpenAI Assistants thread", "data[0].object=thread.message"),
    ("a Datadog LLM Observability export", "data[0].attributes.ml_app"),
    ("a list of Dify messages", "data[0].agent_thoughts"),
    ("a promptfoo result", "evalId results.results"),
    ("a DeepEval test run", "testCases[0].actualOutput"),
    ("a Ragas data set", "user_input[0].type=human"),
    ("a ChatGPT export", "mapping current_node"),
    ("a Claude.ai export", "uuid chat_messages"),
    ("an Open WebUI export", "chat.models chat.messages"),
    ("a LibreChat export", "conversationId messages[0].isCreatedByUser"),
]
_RECORDS = 20


def other_product(head: bytes) -> str | None:
    if _INSPECT_ARCHIVE.match(head):
        return _INSPECT
    records = objects(samples(head))[:_RECORDS]
    keys = {key for record in records for key in record}
    for name, fields in _PARSED:
        if fields[0][0][0] in keys and any(all(_has(r, *f) for f in fields) for r in records):
            return name
    return None


def _has(record: Json, path: Pattern, start: str) -> bool:
    return any(not start or text_of(v).startswith(start) for _, v in select(record, path))


def _fields(signature: str) -> Iterator[tuple[Pattern, str]]:
    for field in signature.split():
        path, _, start = field.partition("=")
        yield parse_path(path).keys, start


_PARSED = [(name, list(_fields(signature))) for name, signature in _SIGNATURES]
