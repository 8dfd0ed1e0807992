"""Where a value came from, as text and as `--json`."""

import re

from agentrr.compare.provenance import NO_MATCH, Provenance, SourceKind, ValueSource
from agentrr.compare.provenance_passages import Mention
from agentrr.model import Json, Run, short_id
from agentrr.model.paths import format_path
from agentrr.text.jsontext import text_of
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Piece, Styled, field

_KINDS: dict[SourceKind, str] = {
    "user": "the user",
    "prompt": "the prompt",
    "tool_result": "a tool's result",
    "document": "the text of a document",
    "model": "the model",
    "unknown": "a source that is not recorded",
}
_COLUMN = 8
_MOST_SOURCES, _MOST_HOPS, _MOST_GAPS, _MOST_PARTS = 3, 5, 3, 20
_MOST_QUOTED = 8  # with more parts than this, none has a snippet
_AROUND, _LONGEST_MATCH = 28, 60  # characters of a snippet


def provenance_document(found: Provenance) -> dict[str, Json]:
    likeliest = None if found.is_group else found.likeliest
    return {
        "path": found.path,
        "value": found.value,
        "sources": [
            _mention_document(source.mention)
            | {"kind": source.kind, "by_chance": source.by_chance}
            | {"likeliest": source is likeliest}
            | {"trail": [_mention_document(mention) for mention in source.trail]}
            for source in found.sources
        ],
        "gaps": [
            {"run": gap.run.run_id, "step": gap.step, "code": gap.code, "message": gap.message}
            for gap in found.gaps
        ],
        "unseen": [_mention_document(mention) for mention in found.unseen],
        "inside": [_mention_document(mention) for mention in found.inside],
        "parts": [provenance_document(part) for part in found.parts],
        "parts_left_out": found.parts_left_out,
    }


def _mention_document(mention: Mention) -> dict[str, Json]:
    return {
        "run": mention.run.run_id,
        "step": mention.step,
        "path": format_path(mention.keys),
        "match": mention.match,
        "snippet": "".join(_snippet(mention)),
    }


def print_provenance(found: Provenance, run: Run) -> None:
    if found.is_group:
        _field("Values", f"of {found.path}")
    else:
        _field("Value", Styled(_shown(found.value), "bold"), f" at {found.path}" * bool(found.path))
        _print_sources(found, run)
    if found.parts:
        terminal.say()
    listed: list[tuple[str, Provenance]] = []
    for part in found.parts:
        name = (part.path or "").removeprefix(found.path or "").lstrip(".")
        listed.append((f"  {name} = " if found.is_group else "  ", part))
        listed += [("    ", figure) for figure in part.parts]
    for lead, part in listed[:_MOST_PARTS]:
        _print_part(lead, part, run)
        source = part.likeliest
        is_in_text = source.kind not in NO_MATCH and source.mention.match != source.mention.text
        if is_in_text and len(listed) <= _MOST_QUOTED:
            terminal.wrap(*_marked(source.mention), lead=" " * 6)
    if more := len(listed[_MOST_PARTS:]) + found.parts_left_out:
        terminal.say(Styled(f"  and {more:,} more; name one with a longer path or --value", "dim"))
    if found.is_group:
        _print_gaps(found, run)


def _print_sources(found: Provenance, run: Run) -> None:
    first = found.likeliest
    _print_source("Maybe" if _is_guess(first) else "From", first, run)
    if hops := [_place(mention, run) for mention in first.trail]:
        shown = hops if len(hops) <= _MOST_HOPS else [*hops[:2], "…", *hops[-2:]]
        _field("Then", " > ".join(shown))
    others = [source for source in found.sources if source is not first]
    for source in others[: _MOST_SOURCES - 1]:
        _print_source("Also in", source, run)
    if more := len(others[_MOST_SOURCES - 1 :]):
        _field("", Styled(f"and {terminal.plural(more, 'more place')}; --json lists all", "dim"))
    if first.by_chance:
        caution = "The value is short, so a match may be chance."
        caution += " The model may have computed or chosen it." if _is_guess(first) else ""
        _field("Note", Styled(caution, "yellow"))
    if first.kind == "model" and found.is_prose and not found.parts:
        _field("Note", "The model wrote this text. --value follows a word or a phrase of it.")
    elif first.kind == "model" and not found.parts:
        verdict = "It is in nothing that the recording shows the model was given."
        if not (found.gaps or found.inside or found.unseen):
            verdict = "It is in nothing that the model was given: it made it up or computed it."
        _field("Note", verdict)
    for mention in found.inside:
        _field("Note", f"It is a piece of {mention.match}, at {_place(mention, run)}.")
    for mention in found.unseen[:1]:
        _field("Note", f"{_place(mention, run)} has it, but was not sent to that model call.")
    _print_gaps(found, run)


def _print_source(label: str, source: ValueSource, run: Run) -> None:
    _field(label, *_origin(source, run))
    if source.kind not in NO_MATCH or source.mention.match != source.mention.text:
        _field("", *_marked(source.mention))


def _print_part(lead: str, part: Provenance, run: Run) -> None:
    source, cautions = part.likeliest, []
    if source.by_chance:
        cautions.append("short, so may be chance")
    if others := len(part.sources) - 1:
        cautions.append(f"also in {terminal.plural(others, 'other place')}")
    cautions += [f"a piece of {terminal.abridge(mention.match, 40)}" for mention in part.inside]
    caution = Styled(f" ({'; '.join(cautions)})" if cautions else "", "yellow")
    value = Styled(_shown(part.value, 40), "bold")
    verb = ": maybe from " if _is_guess(source) else ": from "
    terminal.wrap(lead, value, verb, *_origin(source, run), caution, hang=6)


def _is_guess(source: ValueSource) -> bool:
    return source.by_chance and not source.is_borne_out


def _origin(source: ValueSource, run: Run) -> list[Piece]:
    at = "; first seen at " if source.kind == "unknown" else ", at "
    return [Styled(_KINDS[source.kind], "bold"), at, _place(source.mention, run)]


def _print_gaps(found: Provenance, run: Run) -> None:
    steps: dict[str, list[str]] = {}
    for gap in found.gaps:
        steps.setdefault(gap.message, []).append(gap.step + _turn(gap.run, run))
    for message, labels in list(steps.items())[:_MOST_GAPS]:
        where = labels[0] + (f" and {len(labels) - 1} more" if labels[1:] else "")
        _field("Gap", Styled(f"{where}: {message}", "yellow"))
    if steps and any(source.kind in NO_MATCH for source in found.sources):
        _field("", "The value may have entered there.")


def _field(label: str, *pieces: Piece) -> None:
    field(label, *pieces, column=_COLUMN)


def _shown(value: Json, limit: int = 60) -> str:
    return terminal.abridge(" ".join(text_of(value).split()), limit)


def _place(mention: Mention, run: Run) -> str:
    return mention.path + _turn(mention.run, run)


def _turn(other: Run, run: Run) -> str:
    return "" if other is run else f" (earlier turn {short_id(other.run_id)})"


def _snippet(mention: Mention) -> tuple[str, str, str]:
    text, start, end = mention.text, mention.start, mention.end
    before = "…" * (start > _AROUND) + text[max(start - _AROUND, 0) : start]
    match = mention.match[:_LONGEST_MATCH] + "…" * (end - start > _LONGEST_MATCH)
    after = text[end : end + _AROUND] + "…" * (len(text) > end + _AROUND)
    return re.sub(r"\s+", " ", before), re.sub(r"\s+", " ", match), re.sub(r"\s+", " ", after)


def _marked(mention: Mention) -> list[Piece]:
    before, match, after = _snippet(mention)
    return [Styled(before, "dim"), Styled(f"«{match}»", "green"), Styled(after, "dim")]
