"""The conversation that came before a run, where the run is a later turn of a session."""

from agentrr.diff.requests import turns
from agentrr.model import Json, Message, Run, Span
from agentrr.replay.server.answers import Miss


def earlier_messages(run: Run) -> list[Message]:
    """What its first request holds before the user's new message, less the system prompt."""
    first = _first_call(run)
    messages = [m for m in (turns(first) if first else ()) if m.role != "system"]
    return messages[:-1] if messages and messages[-1].role == "user" else []


def history_document(run: Run) -> list[Json]:
    """Those messages as chat APIs and most frameworks take them."""
    return [_message_document(message) for message in earlier_messages(run)]


def _message_document(message: Message) -> dict[str, Json]:
    if message.role == "tool" and message.parts:
        result = message.parts[0]
        return {"role": "tool", "tool_call_id": result.id, "content": result.content}
    calls = [
        {"id": p.id, "type": "function", "function": {"name": p.name, "arguments": p.content}}
        for p in message.parts
        if p.type == "tool_call"
    ]
    if not calls:
        return {"role": message.role, "content": message.text}
    return {"role": message.role, "content": message.text or None, "tool_calls": calls}


def missing_history(run: Run, asked: Span) -> Miss | None:
    """For the agent's first request: a miss if it begins a conversation that the run continues."""
    if run.session_id is None or any(m.role == "assistant" for m in turns(asked)):
        return None
    if not any(message.role == "assistant" for message in earlier_messages(run)):
        return None
    whole = run.run_id.startswith("session:")
    session = "ingest its earlier turns" if whole else f"replay session:{run.session_id}"
    message = (
        f"{run.title} continues a conversation, and the agent began a new one. Give the agent "
        f"the earlier messages with {{history}}, or {session} and give it each of the user's with "
        "{inputs}"
    )
    return Miss("differs", message, _first_call(run))


def _first_call(run: Run) -> Span | None:
    return next((step for step in run.steps if step.kind == "llm"), None)
