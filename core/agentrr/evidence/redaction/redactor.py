"""Runs with pseudonyms in place of sensitive values, and a bundle of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel

from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import REJECTS
from agentrr.bundle.to_tables import encode
from agentrr.bundle.writer import finish_bundle, write_shard
from agentrr.errors import AgentrrError
from agentrr.evidence.redaction.pseudonyms import Pseudonyms, load_key, value_of
from agentrr.evidence.redaction.suspects import Suspects
from agentrr.evidence.selection import Selection
from agentrr.model import History, Json, Message, Part, Run, Span, paths, text_in, unseen_links
from agentrr.model.gaps import UNREAD_FIELDS
from agentrr.settings import load_settings
from agentrr.store.entries import by_shard, load
from agentrr.text.jsontext import parsed

# agentrr fills these in. Every other text field is redacted, including any that is added later.
_GENERATED_FIELDS = {"kind", "type", "origin", "provenance", "run_id", "step", "fork_point"}

_Notify = Callable[[str], None]
_Struct = TypeVar("_Struct", Part, Span, Run)


class RedactSettings(BaseModel, extra="forbid"):
    """[redact] in agentrr.toml."""

    patterns: list[str] = []
    paths: list[str] = []
    key_file: str | None = None


class RedactOptions(msgspec.Struct, frozen=True):
    """What the command line adds to [redact] of the settings file at `config`."""

    config: Path | None = None
    patterns: Sequence[str] = ()
    paths: Sequence[str] = ()
    key_file: Path | None = None


class Redactor:
    def __init__(self, key: bytes, patterns: Sequence[str], hidden: Sequence[str]) -> None:
        self.pseudonyms = Pseudonyms(key, patterns)
        self.suspects = Suspects()
        self._paths = [paths.parse_path(text) for text in dict.fromkeys(hidden)]

    def learn(self, runs: Iterable[Run]) -> list[str]:
        """Note the secrets, and the values at the user's paths, since prose repeats them elsewhere.

        Returns the paths at which nothing was found."""
        unmatched = {path.text for path in self._paths}
        for run in runs:
            self._redacted(run)
            for label, value in _field_sets(run) if self._paths else ():
                for path in (path for path in self._paths if path.names(label)):
                    for keys, found in _values_at(path, value):
                        unmatched.discard(path.text)
                        names = [key for key in keys if isinstance(key, str)]
                        self.pseudonyms.hide(names[-1] if names else "", found)
        self.pseudonyms.hide_found_secrets()
        return sorted(unmatched)

    def run(self, run: Run) -> Run:
        redacted = self._redacted(run)
        self.suspects.scan(redacted)
        return redacted

    def _redacted(self, run: Run) -> Run:
        links: dict[History, History] = {}
        attributes = run.attributes
        if run.unread:  # a plain digest would confirm a guess
            keyed = {k: self.pseudonyms.keyed("digest", str(v)) for k, v in run.unread.items()}
            attributes = attributes | {UNREAD_FIELDS: keyed}
        return replace(
            self._texts(run),
            spans=[self._span(span, links) for span in run.spans],
            attributes=self.pseudonyms.value(attributes),
            origin="forked" if run.origin == "forked" else "redacted",
            fork_point=self._label(run.fork_point),
            parent_run=None,  # with the rest in plain sight, a hash would confirm a guess
        )

    def write_bundle(self, selection: Selection, folder: Path) -> None:
        """Write a new, redacted bundle, which names the root that it came from. Raises Damage."""
        original = Bundle(selection.path).manifest
        shards = [
            write_shard(folder, f"{at:05d}", encode([*map(self.run, load(entries.values()))]))
            for at, entries in enumerate(by_shard(selection.runs).values())
        ]
        options = {
            "key_id": self.pseudonyms.keyed("key id", "")[:16],
            "original_runs": str(original.header.counts.runs),
        }
        rejects, readers = REJECTS.empty_table(), original.header.readers
        finish_bundle(folder, shards, [], rejects, readers, options, original.root, "redacted")

    def _texts(self, item: _Struct) -> _Struct:
        fields = msgspec.structs.asdict(item).items()
        texts = {k: v for k, v in fields if isinstance(v, str) and k not in _GENERATED_FIELDS}
        return replace(item, **{key: self.pseudonyms.text(text) for key, text in texts.items()})

    def _label(self, label: str | None) -> str | None:
        kind, colon, name = (label or "").partition(":")
        return label and kind + colon + self.pseudonyms.text(name)

    def _span(self, old: Span, links: dict[History, History]) -> Span:
        span = self._texts(replace(old, wire=None))  # the exchange's own bytes are source bytes
        span.step = self._label(old.step)
        span.history = self._history(old.history, links)
        span.reply = old.reply and tuple(map(self._texts, old.reply))
        if (span.reply, span.output) != (old.reply, old.output):
            span.logprobs, span.events = None, []  # they may repeat the answer token by token
        for name in ("params", "attributes", "events"):
            setattr(span, name, self.pseudonyms.value(getattr(span, name)))
        for name in ("input_digest", "output_digest"):
            if (digest := getattr(old, name)) is not None:
                setattr(span, name, self.pseudonyms.keyed("digest", digest))
        return span

    def _history(self, last: History | None, links: dict[History, History]) -> History | None:
        for link in unseen_links(last, links):
            role, parts = self.pseudonyms.text(link.message.role), link.message.parts
            message = Message(role, tuple(map(self._texts, parts)))
            links[link] = History(link.previous and links[link.previous], message, link.length)
        return last and links[last]


def make_redactor(
    runs: Iterable[Run], options: RedactOptions, note: _Notify, warn: _Notify
) -> Redactor:
    """Merge the options with the settings, load or make the key, and learn from `runs`."""
    section, key_file = RedactSettings(), options.key_file
    if (settings := load_settings(options.config)) and "redact" in settings.tables:
        section = settings.section("redact", RedactSettings)
        note(f"Using [redact] from {settings.path}")
        if key_file is None and section.key_file:
            key_file = settings.path.parent / Path(section.key_file).expanduser()
    key = load_key(key_file, note)
    patterns = [*section.patterns, *options.patterns]
    redactor = Redactor(key, patterns, [*section.paths, *options.paths])
    for path in redactor.learn(runs):
        if path in options.paths:  # most likely a typing error, and the value would go out as it is
            raise AgentrrError(f"--redact-path {path}: these runs have nothing there")
        warn(f"these runs have nothing at the path {path}")
    return redactor


def _field_sets(run: Run) -> Iterator[tuple[str | None, dict[str, Json]]]:
    """What a path can name: the fields of the run, and those of each span."""
    yield None, _fields(run.attributes, input=run.input, outcome=run.outcome)
    for span in run.spans:
        output = span.output if span.reply is None else text_in(span.reply)
        fields = _fields(span.attributes, input=span.input, output=output, error=span.error)
        if span.history is not None and span.history.message.role != "tool":
            fields["input"] = parsed(span.history.message.text)
        yield span.step, fields | ({"params": span.params} if span.params else {})


def _fields(attributes: dict[str, Json], **texts: str | None) -> dict[str, Json]:
    values = {k: value_of(text) for k, text in texts.items() if text}
    return values | {"attributes": attributes}


def _values_at(path: paths.FieldPath, fields: dict[str, Json]) -> Iterator[tuple[paths.Keys, Json]]:
    """Without a label, a path may also start inside any field, as `customer.name` does."""
    for keys, value in paths.select(fields, path.keys):
        yield keys[1:], value
    for start in () if path.label else fields.values():
        yield from paths.select(start, path.keys)
