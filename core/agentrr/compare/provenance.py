"""Where a value came from.

A passage that holds the value may have copied it from others that hold it: a reply from its
request, a request's message from the step that it repeats, a result from the call's arguments or
from a sub-agent. The search goes back along those links, and a passage that copied from none is a
source. So a text that the model was never sent is no source of what it wrote.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from agentrr.compare.provenance_copies import Copies
from agentrr.compare.provenance_gaps import ATTACHMENT, NOT_IN_REQUEST, BlindSpot
from agentrr.compare.provenance_passages import Mention, Passage, Passages, leaves
from agentrr.decision.failures import failed
from agentrr.diff import vocabulary
from agentrr.errors import AgentrrError
from agentrr.model import Json, Run, gaps
from agentrr.model.paths import Keys
from agentrr.text.jsontext import text_of
from agentrr.text.spellings import figures_in, spellings_of
from agentrr.text.words import word_count

SourceKind: TypeAlias = Literal["user", "prompt", "tool_result", "document", "model", "unknown"]
NO_MATCH: tuple[SourceKind, ...] = ("model", "unknown")  # nothing before these held the value
_CopiedTo: TypeAlias = dict[Passage, Passage | None]

_PROSE_WORDS = 5  # a text of more words is prose, and in a result it is a document
_MOST_PARTS = 40  # each is a search of the whole session


@dataclass(frozen=True)
class ValueSource:
    kind: SourceKind
    mention: Mention
    by_chance: bool  # the value is short, so the match may be chance
    is_borne_out: (
        bool  # the field's name, or a word beside the value, is the same where it was used
    )
    trail: list[Mention]  # the places that it went through from here, ending where it was used


@dataclass(frozen=True)
class Provenance:
    value: Json
    path: str | None
    sources: list[ValueSource]  # earliest first
    gaps: list[BlindSpot] = field(default_factory=list)
    # Where the model seems to be the source: places that hold the value and were not sent to it,
    # and longer tokens of which the value is a piece.
    unseen: list[Mention] = field(default_factory=list)
    inside: list[Mention] = field(default_factory=list)
    # The fields of an object, or the figures in a text that the model wrote, each on its own.
    parts: list["Provenance"] = field(default_factory=list)
    parts_left_out: int = 0

    @property
    def is_group(self) -> bool:
        """Whether the path named several values. Then `sources` has those of all."""
        return isinstance(self.value, dict)

    @property
    def is_prose(self) -> bool:
        return isinstance(self.value, str) and word_count(self.value) > _PROSE_WORDS

    @property
    def likeliest(self) -> ValueSource:
        """The earliest source. Of matches that may be chance, the one that looks least like it."""
        if not self.sources[0].by_chance:
            return self.sources[0]
        return max(self.sources, key=lambda s: (s.is_borne_out, s.kind != "prompt"))


def provenance(
    run: Run, path: str | None = None, value: str | None = None, earlier: Sequence[Run] = ()
) -> Provenance:
    """Follow the value at `path`, or `value` wherever the run uses it, or `value` within `path`.

    `earlier` are the turns of the session before `run`. Raises AgentrrError if nothing is there.
    """
    passages = Passages([*earlier, run])
    if value is not None and not value.strip():
        raise AgentrrError("the value is empty")
    if path is None:
        if value is None:
            raise AgentrrError("give a path or a value")
        return _of_value(passages, value)
    fields = [
        _Field(passage, keys, leaf)
        for passage, base, found in passages.at_path(path)
        for keys, leaf in leaves(found, base)
        if leaf is not None and text_of(leaf).strip()
    ]
    if value is not None:
        wanted = spellings_of(value)
        holders = [one for one in fields if wanted.find(text_of(one.value))]
        if not holders:
            raise AgentrrError(f"{path} of {run.title} does not hold {value}")
        return _of_field(passages, holders[0], value)
    if not fields:
        raise AgentrrError(f"{path} of {run.title} is empty, so there is no value to follow")
    if len(fields) == 1:
        return _with_figures(passages, fields[0])
    parts = [_with_figures(passages, one) for one in fields[:_MOST_PARTS]]
    order = {(p.run, p.label): p.order for p in reversed(passages.listed)}
    sources = [source for part in parts for source in part.sources]
    sources.sort(key=lambda source: order[source.mention.run, source.mention.step])
    lacking = list(dict.fromkeys(gap for part in parts for gap in part.gaps))
    whole = {part.path: part.value for part in parts}
    left_out = len(fields) - len(parts)
    return Provenance(whole, path, sources, lacking, parts=parts, parts_left_out=left_out)


class _Field(NamedTuple):
    passage: Passage
    keys: Keys
    value: Json


def _of_field(passages: Passages, at: _Field, value: Json) -> Provenance:
    wanted, text = spellings_of(value), text_of(at.value)
    extent = wanted.find(text) or (0, len(text))
    use = Mention(at.passage.run, at.passage.label, at.keys, text, *extent)
    copies = Copies(passages, wanted, use)
    copies.mentions[at.passage] = use
    return _follow(copies, [at.passage], value, use.path)


def _with_figures(passages: Passages, at: _Field) -> Provenance:
    """A sentence is the model's own, but the figures in it seldom are."""
    whole = _of_field(passages, at, at.value)
    words = word_count(at.value) if isinstance(at.value, str) else 0
    if not words or whole.sources[0].kind not in NO_MATCH:
        return whole
    figures = figures_in(at.value) if words > 1 or "/" in at.value else []
    figures = [figure for figure in figures if figure != at.value.strip()]
    parts = [_of_field(passages, at, figure) for figure in figures[:_MOST_PARTS]]
    lacking = [gap for gap in whole.gaps if not (gap.is_minor and whole.is_prose)]
    return replace(whole, gaps=lacking, parts=parts, parts_left_out=len(figures) - len(parts))


def _of_value(passages: Passages, value: str) -> Provenance:
    run, copies = passages.runs[-1], Copies(passages, spellings_of(value))
    if not (holders := list(copies.mentions)):
        message = f"{value} is nowhere in what {run.title} recorded"
        if run.gaps:
            message += f", which has gaps: {'; '.join(map(gaps.describe, run.gaps))}"
        for mention in copies.in_longer_token():
            message += f". It is a piece of {mention.match}, at {mention.path}"
        raise AgentrrError(message)
    uses = [p for p in holders if p.run is run and p.role in ("arguments", "reply", "outcome")]
    if uses:
        copies = Copies(passages, copies.wanted, copies.mentions[uses[-1]])
    return _follow(copies, (uses or holders)[::-1], value, None)


def _follow(copies: Copies, uses: list[Passage], value: Json, path: str | None) -> Provenance:
    entries, copied_to = _search(copies, uses)
    sources = [_source(copies, entry, copied_to) for entry in entries]
    first = entries[0]
    lacking = [*copies.gaps.behind(first), *_gaps_on_the_way(copies, first, copied_to)]
    found = Provenance(value, path, sources, list(dict.fromkeys(lacking)))
    if sources[0].kind not in NO_MATCH:
        return found
    unseen = [
        mention
        for passage, mention in copies.mentions.items()
        if passage.order < first.order and passage.role in ("result", "message", "input")
    ]
    return replace(found, unseen=unseen, inside=copies.in_longer_token(first))


def _search(copies: Copies, uses: list[Passage]) -> tuple[list[Passage], _CopiedTo]:
    """The passages where the value entered, earliest first, and the shortest way from each."""
    entries: list[Passage] = []
    echoes: list[Passage] = []
    copied_to: _CopiedTo = {}
    for use in uses:
        pending = deque([] if use in copied_to else [use])
        copied_to.setdefault(use, None)
        while pending:
            passage = pending.popleft()
            before = copies.copied_from(passage)
            if not before:
                entries.append(passage)
            elif passage.role == "result" and before[0].role == "arguments":
                echoes.append(passage)
            new = dict.fromkeys((other for other in before if other not in copied_to), passage)
            copied_to |= new
            pending += new
    if all(entry.role == "reply" for entry in entries):
        # The model chose the words of a search, and a document that has them bears them out.
        entries += [echo for echo in echoes if _is_document(echo, copies.mentions[echo])]
    return sorted(entries, key=lambda passage: passage.order), copied_to


def _way(source: Passage, copied_to: _CopiedTo) -> Iterator[Passage]:
    passage = copied_to[source]
    while passage is not None:
        yield passage
        passage = copied_to[passage]


def _gaps_on_the_way(copies: Copies, source: Passage, copied_to: _CopiedTo) -> Iterator[BlindSpot]:
    """A model call that passed the value on may have had it from elsewhere too."""
    for passage in _way(source, copied_to):
        if passage.role == "reply" and (call := passage.step) is not None:
            codes = [code for code in copies.gaps.in_request(call) if code != ATTACHMENT]
            if not codes and not copies.given_to(call):
                codes = [NOT_IN_REQUEST]
            yield from (BlindSpot(passage.run, passage.label, code) for code in codes)


def _source(copies: Copies, entry: Passage, copied_to: _CopiedTo) -> ValueSource:
    mention, kind = copies.mentions[entry], _kind(copies, entry)
    way = list(_way(entry, copied_to))
    trail = [copies.mentions[p] for p in way if p.speaker not in ("assistant", "tool")]
    by_chance = copies.wanted.is_short and kind not in NO_MATCH and bool(way)
    return ValueSource(kind, mention, by_chance, copies.is_borne_out(mention), trail)


def _kind(copies: Copies, entry: Passage) -> SourceKind:
    text = entry.link.message.text if entry.link else ""
    match entry.speaker or entry.role:
        case "user" if not text.startswith(vocabulary.REACT_OBSERVATION):
            return "prompt" if _is_programs_own(copies, entry, text) else "user"
        case "user" | "tool" | "result" | "hosted":
            return "document" if _is_document(entry, copies.mentions[entry]) else "tool_result"
        case "input":
            return "user"
        case "system" | "definitions":
            return "prompt"
        case "reply" if all(gap.is_minor for gap in copies.gaps.behind(entry)):
            return "model"
    return "unknown"


def _is_programs_own(copies: Copies, message: Passage, text: str) -> bool:
    """Programs send a sub-agent's task, and a template round the question, as the user's words."""
    passages, run = copies.passages, message.run
    if message.step in passages.parent_tool:
        return True
    first = passages.first_call(run)
    if first is None or first.history is not message.link or copies.held(run, "input"):
        return False
    return any(" " in asked and asked in text for _, asked in passages.of_step[run, "input"].fields)


def _is_document(result: Passage, mention: Mention) -> bool:
    step = result.step
    if (
        mention.keys[-1] in vocabulary.STATUS_KEYS
        or mention.text[:1] == "{"
        or (step and failed(step))
    ):
        return False
    is_retrieved = step is not None and step.kind == "retrieval"
    return word_count(mention.text) > (1 if is_retrieved else _PROSE_WORDS)
