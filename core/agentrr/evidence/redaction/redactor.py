"""Runs with pseudonyms in place of sensitive values, and a bundle of them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict

from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import REJECTS
from agentrr.bundle.to_tables import encode
from agentrr.bundle.writer import finish, write_shard
from agentrr.evidence.redaction.pseudonyms import Pseudonyms, value_of
from agentrr.evidence.selection import Choice
from agentrr.model import paths
from agentrr.model.run import History, Json, Message, Part, Run, Span, text_in
from agentrr.text.jsontext import parsed

# agentrr's own words. Every other text field is redacted, including any that is added later.
_OWN_WORDS = {"kind", "type", "origin", "provenance", "run_id", "step", "fork_point"}

_Struct = TypeVar("_Struct", Part, Span, Run)


class RedactSettings(BaseModel):
    """[redact] in agentrr.toml."""

    model_config = ConfigDict(extra="forbid")

    patterns: list[str] = []
    paths: list[str] = []
    key_file: str | None = None


class Redactor:
    def __init__(self, key: bytes, patterns: Sequence[str], hidden: Sequence[str]) -> None:
        self.pseudonyms = Pseudonyms(key, patterns)
        self._paths = [paths.parse_path(text) for text in dict.fromkeys(hidden)]

    def learn(self, runs: Iterable[Run]) -> list[str]:
        """Note the values at the user's paths, since histories and prose repeat them elsewhere.

        Returns the paths at which nothing was found."""
        unmet = {path.text for path in self._paths}
        for run in runs if self._paths else ():
            for label, value in _places(run):
                for path in (
                    path for path in self._paths if path.label is None or path.names(label)
                ):
                    for keys, found in _found(path, value):
                        unmet.discard(path.text)
                        names = [key for key in keys if isinstance(key, str)]
                        self.pseudonyms.hide(names[-1] if names else "", found)
        return sorted(unmet)

    def run(self, run: Run) -> Run:
        links: dict[History, History] = {}
        return replace(
            self._texts(run),
            spans=[self._span(span, links) for span in run.spans],
            attributes=self.pseudonyms.value(run.attributes),
            origin="forked" if run.origin == "forked" else "redacted",
            fork_point=self._label(run.fork_point),
            parent_run=None,  # with the rest in plain sight, a hash would confirm a guess
        )

    def _texts(self, item: _Struct) -> _Struct:
        fields = msgspec.structs.asdict(item).items()
        texts = {k: v for k, v in fields if isinstance(v, str) and k not in _OWN_WORDS}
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
            span.logprobs, span.events = None, []  # they may spell the answer token by token
        for name in ("params", "attributes", "events"):
            setattr(span, name, self.pseudonyms.value(getattr(span, name)))
        for name in ("input_digest", "output_digest"):
            if (digest := getattr(old, name)) is not None:
                setattr(span, name, self.pseudonyms.keyed("digest", digest))
        return span

    def _history(self, last: History | None, links: dict[History, History]) -> History | None:
        new, link = [], last
        while link is not None and link not in links:
            new.append(link)
            link = link.previous
        for link in reversed(new):
            role, parts = self.pseudonyms.text(link.message.role), link.message.parts
            message = Message(role, tuple(map(self._texts, parts)))
            links[link] = History(link.previous and links[link.previous], message, link.length)
        return last and links[last]


def _places(run: Run) -> Iterator[tuple[str | None, dict[str, Json]]]:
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


def _found(path: paths.FieldPath, fields: dict[str, Json]) -> Iterator[tuple[paths.Keys, Json]]:
    """Without a label, a path may also start inside any field, as `customer.name` does."""
    starts = [] if path.label else list(fields.values())
    for keys, value in paths.select(fields, path.keys):
        yield keys[1:], value
    for start in starts:
        yield from paths.select(start, path.keys)


def write_redacted(choice: Choice, redactor: Redactor, folder: Path) -> None:
    """A bundle of its own, which names the root that it came from. Raises Damage."""
    original = Bundle(choice.path).manifest
    shards = [
        write_shard(folder, f"{at:05d}", encode([redactor.run(run) for run in runs]))
        for at, runs in enumerate(choice.loaded())
    ]
    options = {
        "key_id": redactor.pseudonyms.keyed("key id", "")[:16],
        "original_runs": str(original.header.counts.runs),
    }
    finish(
        folder,
        shards,
        [],
        REJECTS.empty_table(),
        readers=original.header.readers,
        options=options,
        derived_from=original.root,
        derivation="redacted",
    )
