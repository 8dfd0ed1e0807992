"""One step: what the agent knew, and what it did."""

from collections.abc import Iterable

from agentrr.bundle.content import ContentHashes
from agentrr.model import Message, Part, Run, Span
from agentrr.model.times import format_time
from agentrr.text.escapes import with_characters
from agentrr.text.jsontext import dumps, loads, text_of
from agentrr_cli.render import terminal
from agentrr_cli.render.payload import unfolded
from agentrr_cli.render.run import duration, gap_list, model_of, tokens_of
from agentrr_cli.render.terminal import Style, Styled, field

TEXT_LIMIT = 4000
BLOB_LIMIT = 300


def print_text(text: str | None, indent: int, limit: int | None, style: Style = "plain") -> None:
    lead = " " * indent
    if not text:
        terminal.say(lead, Styled("(not recorded)" if text is None else "(empty)", "dim"))
        return
    for line in with_characters(text[:limit]).split("\n"):
        terminal.wrap(Styled(line, style), lead=lead)
    if limit is not None and len(text) > limit:
        more = f"… {len(text) - limit:,} more characters; `show --step` with --full prints all"
        terminal.wrap(Styled(more, "dim"), lead=lead)


def print_parts(parts: Iterable[Part], indent: int, limit: int | None) -> None:
    for part in parts:
        if part.type == "text":
            print_text(part.content, indent, limit)
            continue
        terminal.wrap(Styled(part_heading(part), "cyan"), lead=" " * indent)
        if part.content is not None or part.type != "missing":
            size = limit and (min(limit, BLOB_LIMIT) if part.type == "other" else limit)
            print_text(part.content, indent + 2, size, "red" if part.error else "plain")


def part_heading(part: Part) -> str:
    return {
        "tool_call": f"{'answers through' if part.final else 'calls'} {part.name}",
        "tool_result": f"result of {part.name or part.id or 'a call'}",
        "missing": "lost or cut short by the exporter",
        "reasoning": "reasoning",
    }.get(part.type, "attachment")


def print_messages(messages: Iterable[Message], limit: int | None) -> None:
    names: dict[str | None, str | None] = {}
    for message in messages:
        names |= {part.id: part.name for part in message.parts if part.type == "tool_call"}
        first = message.parts[0] if message.parts else None
        if first is not None and first.type == "tool_result":
            name = names.get(first.id) or first.name or ""
            terminal.wrap(Styled(f"tool {name}", "bold"), lead="  ")
            print_text(first.content, 4, limit, "red" if first.error else "plain")
        else:
            terminal.say("  ", Styled(message.role, "bold"))
            print_parts(message.parts, 4, limit)


def print_step(run: Run, step: Span, full: bool, with_hashes: bool = False) -> None:
    limit = None if full else TEXT_LIMIT
    field("Step", Styled(step.label, "bold"), f" of {run.title}, {step.seq} of {len(run.steps)}")
    print_step_facts(run, step, full)
    if with_hashes:
        print_step_hashes(step)
    terminal.say()
    if step.kind == "llm":
        terminal.say(Styled("What the model was given", "bold"))
        if step.history is None:
            print_text(None, 2, limit)
        else:
            print_messages(step.history.messages(), limit)
        terminal.say()
        terminal.say(Styled("What it answered", "bold"))
        if step.reply:
            print_parts(step.reply, 2, limit)
        else:
            print_text(None if step.reply is None else "", 2, limit)
    else:
        for title, text in (("Input", step.input), ("Output", step.output)):
            terminal.say(Styled(title, "bold"))
            has_lines = text is not None and "\\n" in text and not full
            print_text(unfolded(text) if text and has_lines else text, 2, limit)
    if step.error is not None:
        terminal.say(Styled("Error", "bold"))
        print_text(": ".join(filter(None, [step.error_type, step.error])), 2, limit, "red")


def print_step_facts(run: Run, step: Span, full: bool) -> None:
    if step.start_ns is not None:
        took = duration(step.start_ns, step.end_ns)
        field("Started", format_time(step.start_ns), took and f", took {took}")
    if step.agent:
        field("Agent", step.agent)
    if step.caller is not None:
        derived = "; it has no span, and is derived from the messages" if step.derived else ""
        field("Asked by", run.spans[step.caller].label, derived)
    if step.kind == "llm":
        asked = step.model not in (None, step.response_model) and step.response_model
        field("Model", model_of(step), f", asked for as {step.model}" if asked else "")
        field("Parameters", parameters_of(step) or Styled("none recorded", "dim"))
        tools = step.tools if full else ", ".join(tool_names(step))
        field("Tools", tools or Styled("none recorded", "dim"))
        if usage := ", ".join(filter(None, [tokens_of(step), step.finish_reason])):
            field("Ended", usage)
    if step.provenance:
        field("Source", step.provenance)
    if step.gaps:
        field("Gaps", Styled(gap_list(step.gaps), "yellow"))
    if full and step.attributes:
        field("Attributes", with_characters(dumps(step.attributes)))


def print_step_hashes(step: Span) -> None:
    hashes = ContentHashes()
    field("Hash", step.hash.hex() or "-")
    field("  input", hashes.input(step) or "-")
    field("  output", hashes.output(step) or "-")


def parameters_of(step: Span) -> str:
    return ", ".join(f"{key} {text_of(value)}" for key, value in (step.params or {}).items())


def tool_names(step: Span) -> list[str]:
    names = (t.get("name", t) if isinstance(t, dict) else t for t in loads(step.tools or "[]"))
    return [terminal.abridge(text_of(name), 40) for name in names]
