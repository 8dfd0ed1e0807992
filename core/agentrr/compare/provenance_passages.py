"""A session as passages: each text that was given to a step or came out of one, in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model import History, Json, Message, Part, Run, Span, text_in, unseen_links
from agentrr.model.paths import (
    Keys,
    Pattern,
    find_step,
    format_path,
    parse_path,
    select,
    starts_with,
)
from agentrr.text.jsontext import dumps, text_of
from agentrr.text.structure import Prose, parse_payload, parse_string

# A `message` is one of a request. `hosted` is what a provider's own tool put into a reply.
Role: TypeAlias = Literal[
    "input", "message", "definitions", "hosted", "reply", "arguments", "result", "outcome"
]
_LISTED = 12


@dataclass(frozen=True)
class Mention:
    """One place that holds the value, at `text[start:end]`."""

    run: Run
    step: str  # a label in that run, or `input` or `outcome`
    keys: Keys
    text: str
    start: int
    end: int

    @property
    def match(self) -> str:
        return self.text[self.start : self.end]

    @property
    def path(self) -> str:
        return full_path(self.step, self.keys)


@dataclass(eq=False)
class Passage:
    role: Role
    run: Run
    step: Span | None  # for a message, the first model call that was sent it
    texts: dict[Keys, str]  # by their paths in the step
    link: History | None = None
    order: int = 0

    @property
    def label(self) -> str:
        return self.role if self.step is None else self.step.label

    @property
    def speaker(self) -> str | None:
        """A message's role."""
        return self.link.message.role if self.link else None

    @cached_property
    def values(self) -> dict[Keys, Json]:
        return {keys: _opened(parse_payload(text)) for keys, text in self.texts.items()}

    @cached_property
    def fields(self) -> list[tuple[Keys, str]]:
        """Each field's text. A key that is no word is data too, as in a map from ids."""
        found: dict[tuple[Keys, str], None] = {}
        for base, value in self.values.items():
            for keys, leaf in leaves(value, base):
                if leaf is not None:
                    found[keys, text_of(leaf)] = None
                for length, key in enumerate(keys[len(base) :], len(base) + 1):
                    if isinstance(key, str) and not key.replace("_", "").isalpha():
                        found[keys[:length], key] = None
        return list(found)


@dataclass
class Passages:
    """Of the turns of a session, oldest first. A message that requests repeat is one passage."""

    runs: Sequence[Run]
    listed: list[Passage] = field(default_factory=list)
    of_step: dict[tuple[Span | Run, Role], Passage] = field(default_factory=dict)
    of_link: dict[History, Passage] = field(default_factory=dict)
    parent_tool: dict[Span, Span] = field(default_factory=dict)  # for a sub-agent's steps
    _of_message: dict[Message, Passage] = field(default_factory=dict)
    _definitions: dict[tuple[str, ...], Passage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for run in self.runs:
            steps = run.steps
            self.parent_tool |= IndexedRun(run, CompareOptions()).parent_tool
            # A tool's result comes after all the steps that ran inside it.
            last_inside = {tool: step for step in steps for tool in self.tools_round(step)}
            self._add("input", run, None, {(): run.input})
            for step in steps:
                if step.kind == "llm":
                    self._add_model_call(run, step)
                else:
                    self._add("arguments", run, step, {("input",): step.input})
                for tool in (step, *self.tools_round(step)):
                    if tool.kind != "llm" and last_inside.get(tool, tool) is step:
                        self._add(
                            "result", run, tool, {("output",): tool.output, ("error",): tool.error}
                        )
            self._add("outcome", run, None, {(): run.outcome})

    @staticmethod
    def first_call(run: Run) -> Span | None:
        return next((span for span in run.spans if span.kind == "llm" and span.step), None)

    def tools_round(self, step: Span | None) -> Iterator[Span]:
        while step in self.parent_tool:
            yield (step := self.parent_tool[step])

    def _add(
        self, role: Role, run: Run, step: Span | None, texts: dict[Keys, str | None]
    ) -> Passage:
        recorded = {keys: text for keys, text in texts.items() if text}
        passage = Passage(role, run, step, recorded, order=len(self.listed))
        self.listed.append(passage)
        self.of_step[step or run, role] = passage
        return passage

    def _add_model_call(self, run: Run, call: Span) -> None:
        links = unseen_links(call.history, self.of_link)
        system = [link for link in links if link.message.role == "system" and link.length == 1]
        for link in system:
            self._add_message(run, call, link)
        schemas = {("params", k): v for k, v in (call.params or {}).items() if isinstance(v, dict)}
        texts: dict[Keys, str | None] = {keys: dumps(value) for keys, value in schemas.items()}
        texts["tools",] = call.tools
        if (key := tuple(filter(None, texts.values()))) not in self._definitions:
            self._definitions[key] = self._add("definitions", run, call, texts)
        self.of_step[call, "definitions"] = self._definitions[key]
        for link in links[len(system) :]:
            self._add_message(run, call, link)
        reply = call.reply or ()
        hosted = [
            part.content for part in reply if part.type == "tool_result" or is_attachment(part)
        ]
        self._add("hosted", run, call, {("attachments", at): t for at, t in enumerate(hosted)})
        self._add("reply", run, call, _reply_texts(reply))

    def _add_message(self, run: Run, call: Span, link: History) -> None:
        if (message := link.message) not in self._of_message:
            keys: Keys = ("input", link.length - 1)
            texts: dict[Keys, str | None] = {keys: text_in(message.parts)}
            others = [part for part in message.parts if part.type != "text"]
            if len(message.parts) == len(others) == 1:
                texts[keys] = others[0].content
            else:
                texts |= {(*keys, "parts", at): part.content for at, part in enumerate(others)}
            self._of_message[message] = self._add("message", run, call, texts)
            self._of_message[message].link = link
        self.of_link[link] = self._of_message[message]

    def at_path(self, text: str) -> list[tuple[Passage, Keys, Json]]:
        """The values that a path names in the last run. Raises AgentrrError if there are none."""
        run, path = self.runs[-1], parse_path(text)
        keys, head = path.keys, path.keys[0] if path.keys else None
        if path.label is not None:
            steps = [step for step in run.steps if path.names(step.step)]
            passages = self._of_steps(steps or [self._step(path.label)])
        elif head in ("input", "outcome"):
            passages, keys = (
                [self.of_step[run, "input" if head == "input" else "outcome"]],
                keys[1:],
            )
        elif named := [step for step in run.steps if step.step == f"tool:{head}"]:
            passages, keys = self._of_steps(named), keys[1:]
        else:
            passages = [self.of_step[run, "outcome"]]
        main = [p for p in passages if p.role in ("arguments", "reply")]
        # `input` or `output` may be left out, for a tool's arguments and a model's answer.
        found = list(_selected(passages if keys else main or passages, keys))
        for passage in [] if found else main:
            found += _selected([passage], ("output" if passage.role == "reply" else "input", *keys))
        if not found:
            raise AgentrrError(f"{run.title} has nothing at {text}; {_fields_of(passages)}")
        return found

    def _step(self, label: str) -> Span:
        run, name = self.runs[-1], label.removeprefix("tool:")
        asker = next((s for s in run.steps if any(c.name == name for c in s.calls)), None)
        if asker is not None:
            path = format_path(("calls", name), asker.label)
            raise AgentrrError(f"{run.title} has no step {label}; the call is at {path}")
        return find_step(run, label)

    def _of_steps(self, steps: list[Span]) -> list[Passage]:
        passages = [p for p in self.listed if p.step in steps and p.role != "message"]
        for step in steps:  # a request's messages, whichever call first had them
            for link in unseen_links(step.history, ()):
                passages.append(self.of_link[link])
        return list(dict.fromkeys(passages))


def is_attachment(part: Part) -> bool:
    """A named part of another type is the model's own, such as a further choice."""
    return part.type == "other" and part.name is None


def leaves(value: Json, keys: Keys) -> Iterator[tuple[Keys, Json]]:
    pending = [(keys, value)]
    while pending:
        keys, value = pending.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += reversed([((*keys, key), item) for key, item in items])
        else:
            yield keys, value


def _opened(value: Json) -> Json:
    """With JSON and reprs inside strings parsed. Prose stays text, to be quoted as it stands."""
    if isinstance(value, str):
        inner = parse_string(value)
        return value if isinstance(inner, str | Prose) else _opened(inner)
    if isinstance(value, dict):
        return {key: _opened(item) for key, item in value.items()}
    return [_opened(item) for item in value] if isinstance(value, list) else value


def _reply_texts(reply: Sequence[Part]) -> dict[Keys, str | None]:
    texts: dict[Keys, str | None] = {("output",): text_in(reply)}
    counts: Counter[str | None] = Counter()
    for at, part in enumerate(reply):
        if part.final:
            texts["text",], texts["output",] = text_in(reply), part.content
        elif part.type == "tool_call":
            counts[part.name] += 1
            suffix = f"#{counts[part.name]}" if counts[part.name] > 1 else ""
            texts["calls", f"{part.name}{suffix}"] = part.content
        elif part.type in ("reasoning", "missing"):
            texts[part.type, at] = part.content
    return texts


def _selected(passages: Sequence[Passage], keys: Pattern) -> Iterator[tuple[Passage, Keys, Json]]:
    for passage in passages:
        for base, value in passage.values.items():
            if starts_with(base, keys[: len(base)]):
                for at, item in select(value, keys[len(base) :], base):
                    yield passage, at, item


def _fields_of(passages: Sequence[Passage]) -> str:
    shown = [p for p in passages if p.role in ("input", "arguments", "result", "reply", "outcome")]
    paths = [
        full_path(passage.label, keys)
        for passage in shown
        for base, value in passage.values.items()
        for keys, _ in leaves(value, base)
    ]
    if not paths:
        return f"no content of {shown[0].label} was recorded"
    return f"there is {', '.join(paths[:_LISTED])}{', ...' if paths[_LISTED:] else ''}"


def full_path(label: str, keys: Keys) -> str:
    """With the step's label, or `input` or `outcome`, in front."""
    return (
        format_path((label, *keys)) if label in ("input", "outcome") else format_path(keys, label)
    )
