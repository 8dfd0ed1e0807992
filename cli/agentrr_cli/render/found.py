"""What `grep` found."""

import re
from dataclasses import asdict

from agentrr.model import Json, short_id
from agentrr.model.times import format_time
from agentrr.query.matches import Match
from agentrr.query.search import FoundRun, SearchResult
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Styled, abridge, cells, plural, visible

_WIDEST_PLACE = 34
_SPACE = re.compile(r"[ \t\r\n]+")


def found_document(result: SearchResult, most: int | None) -> dict[str, Json]:
    runs = [
        vars(run)
        | {
            "matches": [_match_document(match) for match in run.matches[:most]],
            "matches_left_out": len(run.matches) - len(run.matches[:most]),
        }
        for run in result.runs
    ]
    return {"runs": runs, "more": result.has_more, "undated": result.undated}


def _match_document(match: Match) -> dict[str, Json]:
    fields = asdict(match)
    before, after = fields.pop("before"), fields.pop("after")
    return fields | {"snippet": before + match.text + after, "offset": len(before)}


def print_found(result: SearchResult, most: int) -> None:
    places = [cells(place_of(match)) for run in result.runs for match in run.matches[:most]]
    column = min(max(places), terminal.width() // 2) + 2
    for run in terminal.until_pipe_closes(result.runs):
        _print_title(run)
        for match in run.matches[:most]:
            place = Styled(terminal.pad(place_of(match) + "  ", column), "cyan")
            terminal.say("  ", place, *snippet(match, terminal.width() - cells(place.text) - 2))
        if rest := run.matches[most:]:
            more = f"  and {len(rest):,} more; -m {len(run.matches)} shows them"
            terminal.say(Styled(more, "dim"))
    if result.has_more:
        terminal.say()
        newest = plural(len(result.runs), "run")
        terminal.wrap(f"Older runs match too; this is the newest {newest}. See --limit and -l.")


def _print_title(run: FoundRun) -> None:
    started = None if run.start_ns is None else format_time(run.start_ns)[:19] + "Z"
    facts = [run.name and short_id(run.id), started, run.session_id and f"session {run.session_id}"]
    title = abridge(run.name or short_id(run.id), terminal.width() // 2)
    origin = "" if run.origin == "exported" else f"  {run.origin}"
    room = terminal.width() - cells(title + origin)
    terminal.say(
        Styled(title, "bold"),
        Styled(origin, "yellow"),
        Styled(abridge("".join(f"  {fact}" for fact in facts if fact), room), "dim"),
    )


def place_of(match: Match) -> str:
    """A step's label stays whole, since `show --step` takes it."""
    owner = abridge(match.step, 60) if match.step else abridge(match.span or "run", 20)
    return f"{owner} {abridge(match.field, max(_WIDEST_PLACE - cells(owner) - 1, 9))}"


def snippet(match: Match, room: int) -> list[Styled]:
    """The match is marked with signs as well as colour, which a pipe loses."""
    before, text, after = (_SPACE.sub(" ", t) for t in (match.before, match.text, match.after))
    text = f"«{abridge(text, max(room - 2, 40))}»"
    spare = max(room - cells(text), 0)
    size = max(spare // 2, spare - cells(visible(after)))
    kept = before
    while kept and cells(visible(kept)) + (kept != before) > size:
        kept = kept[1:]
    before = visible(kept if kept == before or not size else f"…{kept}")
    after = abridge(after, spare - cells(before)) if spare > cells(before) else ""
    return [Styled(before, "plain"), Styled(text, "red"), Styled(after, "plain")]
