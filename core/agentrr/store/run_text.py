"""One run as YAML that a person can review. It loses nothing, so the run keeps its hash."""

import os
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import msgspec
import yaml

from agentrr.bundle.to_tables import encode
from agentrr.errors import AgentrrError
from agentrr.model import History, Json, Message, Part, Run, Span, extend
from agentrr.text.decoding import read_text

_FORMAT_KEY, _FORMAT = "agentrr_run", 1
_HEADER = "# A run, as agentrr keeps it in a test case. `agentrr show` takes this file.\n"
_WIRE_HEADER = "# The same model calls again, as the bytes that were sent and received.\n"
_FIRST_FIELDS = ("step", "name", "kind", "history", "input", "reply", "output", "error")
_UNWRITTEN = ("spans", "pos", "wire", "hash", "run_id", "source")
_DECIMAL_TAG = "!decimal"

_Struct = TypeVar("_Struct", Run, Span)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, text: str) -> yaml.Node:
        """Lines stay lines, and what a reviewer could not see is escaped."""
        style = "|" if "\n" in text else None
        is_visible = text.replace("\n", "").isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, style if is_visible else '"')


class _Loader(yaml.SafeLoader):
    pass


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Decimal, lambda out, n: out.represent_scalar(_DECIMAL_TAG, str(n)))
_Loader.add_constructor(_DECIMAL_TAG, lambda _, node: Decimal(node.value))


def run_text(run: Run) -> str:
    conversations: dict[int, list[Message]] = {}
    spans = [_span_document(span, conversations) for span in run.spans]
    text = _HEADER + _yaml({_FORMAT_KEY: _FORMAT, **_fields(run), "spans": spans})
    wires = {span.pos: span.wire for span in run.spans if span.wire is not None}
    return text + _WIRE_HEADER + _yaml({"wire": wires}) if wires else text


def _yaml(document: Json) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def _fields(item: Run | Span) -> dict[str, Json]:
    """Those that do not have their default."""
    defaults = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in msgspec.structs.fields(item)
    }
    values = msgspec.structs.asdict(item).items()
    return {name: v for name, v in values if v != defaults[name] and name not in _UNWRITTEN}


def _span_document(span: Span, conversations: dict[int, list[Message]]) -> dict[str, Json]:
    fields = _fields(span)
    if span.reply is not None:
        fields["reply"] = msgspec.to_builtins(span.reply)
    if span.history is not None:
        messages = span.history.messages()
        starts = (
            at for at, earlier in conversations.items() if earlier == messages[: len(earlier)]
        )
        before = max(starts, key=lambda at: len(conversations[at]), default=None)
        new = messages if before is None else messages[len(conversations[before]) :]
        fields["history"] = {} if before is None else {"continues_span": before}
        fields["history"]["messages"] = msgspec.to_builtins(new)
        conversations[span.pos] = messages
    return {"span": span.pos} | {n: fields[n] for n in _FIRST_FIELDS if n in fields} | fields


def is_run_text(path: Path) -> bool:
    if path.suffix != ".yaml" or not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        return f"\n{_FORMAT_KEY}:".encode() in b"\n" + file.read(4096)


def read_run_text(path: Path) -> Run:
    try:
        run = _run(yaml.load(read_text(path), _Loader))
        encode([run])  # gives it its hash and id
    except KeyError as error:
        raise AgentrrError(f"{path} is not a whole run: it lacks {error}") from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise AgentrrError(f"{path} cannot be read as a run: {error}") from None
    return run


def _run(document: dict[str, Json]) -> Run:
    if (version := document.pop(_FORMAT_KEY)) != _FORMAT:
        raise ValueError(f"format {version} needs a newer agentrr")
    wires, spans = document.pop("wire", {}), list[Span]()
    histories: dict[int | None, History | None] = {None: None}
    for pos, fields in enumerate(document["spans"]):
        if fields.pop("span") != pos:
            raise ValueError(f"span {pos} is missing or out of order")
        history, reply = fields.pop("history", None), fields.pop("reply", None)
        span = _converted(fields | {"pos": pos, "wire": wires.get(pos)}, Span)
        if reply is not None:
            span.reply = msgspec.convert(reply, tuple[Part, ...])
        if history is not None:
            messages = msgspec.convert(history["messages"], list[Message])
            span.history = extend(histories[history.get("continues_span")], messages)
            histories[pos] = span.history
        if not 0 <= (span.caller or 0) < len(document["spans"]):
            raise ValueError(f"the caller of span {pos} is not a span")
        spans.append(span)
    return msgspec.structs.replace(_converted(document | {"spans": []}, Run), spans=spans)


def _converted(fields: dict[str, Json], kind: type[_Struct]) -> _Struct:
    for name in fields.keys() - set(kind.__struct_fields__):
        raise ValueError(f"{name} is not a known field")
    return msgspec.convert(fields, kind)
