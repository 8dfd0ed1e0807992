"""One run of a comparison, with how its steps hang together."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

from agentrr.assembly.tree import Tree
from agentrr.diff.canonical import fingerprint
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.messages import calls_in, message_text
from agentrr.diff.noise import Noise
from agentrr.model.run import History, Message, Run, Span
from agentrr.text.structure import parse_payload
from agentrr.text.words import words_in


class IndexedRun:
    def __init__(self, run: Run, ignores: Ignores, title: str | None = None) -> None:
        self.run = run
        self.title = title or run.title
        self.steps = run.steps
        self.noise = Noise.of(run)
        self.tree = Tree(run.spans)
        self._ignores = ignores
        self._keys: dict[tuple[Span, str], Hashable] = {}
        self.asked: dict[Span, list[Span]] = defaultdict(list)  # a model call's tool steps
        self.source: dict[History, Span] = {}  # the step whose output a message repeats
        self.previous: dict[Span, Span] = {}  # the model call that another continues from
        self.lane: dict[Span, Span] = {}  # the first model call of a step's conversation
        self.owner = self.tree.nearest({step for step in self.steps if step.kind != "llm"})
        for step in self.steps:
            if (caller := self.caller(step)) is not None:
                self.asked[caller].append(step)
        self._follow_conversations()

    def caller(self, step: Span) -> Span | None:
        return None if step.caller is None else self.run.spans[step.caller]

    def key(self, step: Span, field: str) -> Hashable:
        """The input, output or calls of a step, less noise."""
        if (step, field) not in self._keys:
            self._keys[step, field] = self._key(step, field)
        return self._keys[step, field]

    def _key(self, step: Span, field: str) -> Hashable:
        if field == "calls":
            calls = calls_in(step.reply or ())
            marks = ((str(c.name), self.mark(c.content, step, "calls", str(c.name))) for c in calls)
            return tuple(sorted(marks, key=str))
        if field == "input":
            return self.mark(step.input, step, field) or step.input_digest
        text = step.output if step.reply is None else message_text(step.reply)
        return self.mark(text, step, field) or step.output_digest, step.error is None

    def mark(self, text: str | None, step: Span, *keys: str | int) -> str | None:
        return fingerprint(text, self.noise, Place((step.step,), keys), self._ignores)

    def opening(self, call: Span, role: str) -> Hashable:
        """What `role` said before the first model call of this call's conversation."""
        first = self.lane[call]
        if (first, role) not in self._keys:
            messages = first.history.messages() if first.history else []
            texts = [message.text for message in messages if message.role == role]
            self._keys[first, role] = tuple(self.mark(text, first, "input", 0) for text in texts)
        return self._keys[first, role]

    def _follow_conversations(self) -> None:
        seen: set[History] = set()
        asked_by: dict[History, Span] = {}
        makers: dict[Hashable, list[Span]] = defaultdict(list)
        for step in self.steps:
            if step.kind != "llm":
                caller = self.caller(step)
                if caller is not None and caller in self.lane:
                    self.lane[step] = self.lane[caller]
                    # Of the application's own retries, the model sees only the last.
                    earlier = makers["tool", step.call_id or step.title]
                    if step.call_id and earlier and earlier[-1].caller == step.caller:
                        earlier.pop()
                    earlier.append(step)
                continue
            uses: Counter[Hashable] = Counter()
            link, sources = step.history, []
            while link is not None and link not in seen:
                seen.add(link)
                # Ids and short replies repeat, so the latest mention goes to the latest step.
                key = _echo_key(link.message)
                uses[key] += 1
                if uses[key] <= len(makers.get(key, ())):
                    self.source[link] = _replied_with(link, asked_by) or makers[key][-uses[key]]
                    sources.append(self.source[link])
                link = link.previous
            before = (self.caller(sources[0]) or sources[0]) if sources else None
            if before is None and link is not None and link in asked_by:
                before = asked_by[link] if link is not step.history else None
            if before is not None:
                self.previous[step] = before
            self.lane[step] = step if before is None else self.lane[before]
            if step.history is not None:
                asked_by[step.history] = step
            if step.reply:
                makers[_echo_key(Message("assistant", step.reply))].append(step)
        self._adopt_sub_agents()

    def _adopt_sub_agents(self) -> None:
        """A sub-agent belongs to the tool call that ran it, even where no span says so."""
        answered_at: dict[Span, int] = {}
        for call, before in self.previous.items():
            answered_at.setdefault(before, call.pos)
        running: list[Span] = []
        adopted: dict[Span, Span] = {}
        for step in self.steps:
            caller = self.caller(step)
            if caller is not None and caller in answered_at:
                running.append(step)
            if self.lane.get(step) is step and step not in self.owner and step.history:
                running = [
                    t for t in running if answered_at[self.run.spans[t.caller or 0]] > step.pos
                ]
                task = words_in(step.history.message.text) if running else set()
                fits = [(_share(tool, task), -tool.pos) for tool in running if _spans(tool, step)]
                if fits and max(fits)[0] > 0.7:
                    adopted[step] = self.run.spans[-max(fits)[1]]
            if (lane := self.lane.get(step)) in adopted and step not in self.owner:
                self.owner[step] = adopted[lane]

    def concurrent(self, x: Span, y: Span) -> bool:
        """Whether two steps, or the branches that they are in, ran side by side."""
        if overlap(x, y) or (x.caller is not None and x.caller == y.caller):
            return True
        for group_x, group_y in zip(self._groups(x), self._groups(y), strict=True):
            if group_x is not None and group_y is not None and group_x != group_y:
                (start_x, end_x), (start_y, end_y) = self._extents[group_x], self._extents[group_y]
                if start_x < end_y and start_y < end_x:
                    return True
        tree, owners = self.tree, (self.owner.get(x), self.owner.get(y))
        while tree.parent.get(x) is not tree.parent.get(y):
            if tree.depth[x] > tree.depth[y]:
                x = tree.parent[x]
            else:
                y = tree.parent[y]
        if x is not y and overlap(x, y):
            return True
        first, second = owners
        if first is None or second is None or first is second:
            return False
        return first.caller is not None and first.caller == second.caller

    def _groups(self, step: Span) -> tuple[Hashable, Hashable]:
        return self.lane.get(step), step.agent

    @cached_property
    def _extents(self) -> dict[Hashable, tuple[int, int]]:
        extents: dict[Hashable, tuple[int, int]] = {}
        for step in self.steps:
            for group in self._groups(step):
                extents[group] = extents.get(group, (step.pos,))[0], step.pos
        return extents

    def owners(self, step: Span) -> Iterator[Span]:
        while step in self.owner:
            step = self.owner[step]
            yield step


def overlap(x: Span, y: Span) -> bool:
    if x.start_ns is None or y.start_ns is None:
        return False
    return x.start_ns < (y.end_ns or y.start_ns) and y.start_ns < (x.end_ns or x.start_ns)


def _echo_key(message: Message) -> Hashable:
    if message.role == "tool" and message.parts:
        return "tool", message.parts[0].id or message.parts[0].name
    if message.role != "assistant":
        return None
    calls = sorted(str(part.id or part.name) for part in message.parts if part.type == "tool_call")
    return tuple(calls) if calls else message.text


def _replied_with(link: History, asked_by: dict[History, Span]) -> Span | None:
    """The model call whose request this link extends by that call's own reply."""
    call = asked_by.get(link.previous) if link.previous else None
    if call is None or not call.reply:
        return None
    return call if _echo_key(Message("assistant", call.reply)) == _echo_key(link.message) else None


def _spans(tool: Span, step: Span) -> bool:
    return tool.start_ns is None or tool.end_ns is None or overlap(tool, step)


def _share(tool: Span, task: set[str]) -> float:
    """How much of a tool's arguments a sub-agent's task repeats."""
    arguments = parse_payload(tool.input or "")
    words = words_in(list(arguments.values()) if isinstance(arguments, dict) else arguments)
    return len(words & task) / len(words) if words else 0.0
