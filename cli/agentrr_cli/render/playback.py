"""A run played back step by step, from the recording alone."""

from agentrr.model import History, Message, Run, Span, unseen_links
from agentrr_cli.render import terminal
from agentrr_cli.render.run import duration, gap_list, model_of, print_heading
from agentrr_cli.render.step import TEXT_LIMIT, print_messages, print_parts, print_text
from agentrr_cli.render.terminal import Styled


def print_playback(run: Run) -> None:
    """Every step in turn, for a pipe."""
    print_heading(run)
    terminal.field("Hash", run.hash.hex())
    steps, added = run.steps, _new_messages(run)
    for step in steps:
        terminal.say()
        _print_frame(run, step, len(steps), added)
    terminal.say()
    terminal.say(Styled("Outcome", "bold"))
    print_text(run.outcome, 2, TEXT_LIMIT)


def _new_messages(run: Run) -> dict[Span, list[Message]]:
    """What each request adds that no earlier frame has shown."""
    seen: set[History] = set()
    shown = {step.call_id for step in run.steps if step.kind == "tool"}
    added, has_replied = {}, False
    for step in run.steps:
        links = unseen_links(step.history, seen)
        seen.update(links)
        continues = bool(links) and links[0].previous is not None
        added[step] = [
            message
            for message in (link.message for link in links)
            if not (has_replied and continues and message.role == "assistant")
            and not (has_replied and message.role == "tool" and message.parts[0].id in shown)
        ]
        has_replied |= step.reply is not None
    return added


def _print_frame(run: Run, step: Span, total: int, added: dict[Span, list[Message]]) -> None:
    began = duration(run.start_ns, step.start_ns)
    facts = [began and f"+{began}", model_of(step) if step.kind == "llm" else "", step.provenance]
    terminal.wrap(
        Styled(f"[{step.seq}/{total}] {step.label}  ", "bold"),
        Styled("  ".join(filter(None, facts)), "dim"),
        hang=2,
    )
    if step.kind == "llm":
        print_messages(added[step], TEXT_LIMIT)
        if step.reply is not None:
            terminal.say("  ", Styled("model", "bold"))
            print_parts(step.reply, 4, TEXT_LIMIT)
    else:
        for title, text in (("input", step.input), ("output", step.output)):
            if text is not None:
                terminal.say("  ", Styled(title, "bold"))
                print_text(text, 4, TEXT_LIMIT)
    if step.error is not None:
        print_text(f"error: {step.error}", 2, TEXT_LIMIT, "red")
    if step.gaps:
        print_text(f"gap: {gap_list(step.gaps)}", 2, None, "yellow")
