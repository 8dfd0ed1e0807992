"""One run of a comparison, indexed by how its steps depend on each other."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable
from functools import cached_property

from agentrr.assembly.tree import Tree
from agentrr.decision.failures import failed
from agentrr.decision.writes import ToolEffects
from agentrr.diff import weights
from agentrr.diff.canonical import fingerprint
from agentrr.diff.ignores import Place
from agentrr.diff.noise import Noise
from agentrr.diff.options import CompareOptions
from agentrr.model import History, Message, Run, Span, calls_in, message_text
from agentrr.text.structure import parse_payload
from agentrr.text.words import value_words, words_in


class IndexedRun:
    def __init__(
        self, run: Run, options: CompareOptions, effects: ToolEffects | None = None, title: str = ""
    ) -> None:
        self.run = run
        self.effects = effects or ToolEffects.of(options.tools, run)
        self.title = title or run.title
        self.steps = run.steps
        self.noise = Noise.of(run)
        self.tree = Tree(run.spans)
        self._ignores = options.ignores
        self._keys: dict[tuple[Span, str], Hashable] = {}
        self.tool_calls: dict[Span, list[Span]] = defaultdict(list)  # a model call's tool steps
        self.message_source: dict[History, Span] = {}  # the step whose output a message repeats
        self.previous_call: dict[Span, Span] = {}  # the model call that another continues from
        self.conversation: dict[Span, Span] = {}  # the first model call of a step's conversation
        # The tool call that a sub-agent's step ran inside.
        self.parent_tool = self.tree.nearest({step for step in self.steps if step.kind != "llm"})
        for step in self.steps:
            if (caller := self.caller(step)) is not None:
                self.tool_calls[caller].append(step)
        self._follow_conversations()

    @cached_property
    def answering_call(self) -> Span | None:
        """The model call whose reply is the run's outcome, word for word or field for field."""
        calls = (s for s in reversed(self.steps) if s.kind == "llm" and s not in self.parent_tool)
        last, outcome = next(calls, None), self.run.outcome
        if last is None or not last.reply or outcome is None:
            return None
        return last if parse_payload(message_text(last.reply)) == parse_payload(outcome) else None

    @cached_property
    def messages(self) -> list[Message]:
        """What any model call was given, in order and each once."""
        seen: set[History] = set()
        messages = []
        for step in self.steps:
            links = links_since(step.history, seen)
            seen.update(links)
            messages += [link.message for link in links]
        return list(dict.fromkeys(messages))

    @cached_property
    def user_messages(self) -> list[str]:
        return [message.text for message in self.messages if message.role == "user"]

    @cached_property
    def first_speaker(self) -> dict[str, str]:
        """For each word in the conversation, the role of the first message that has it."""
        roles: dict[str, str] = {}
        for message in reversed(self.messages):
            roles |= dict.fromkeys(value_words([p.content for p in message.parts]), message.role)
        return roles | dict.fromkeys(value_words(self.run.input) - roles.keys(), "user")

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
            keys = (
                (str(c.name), self.fingerprint(c.content, step, "calls", str(c.name)))
                for c in calls
            )
            return tuple(sorted(keys, key=str))
        if field == "input":
            return self.fingerprint(step.input, step, field) or step.input_digest
        text = step.output if step.reply is None else message_text(step.reply)
        return self.fingerprint(text, step, field) or step.output_digest, not failed(step)

    def fingerprint(self, text: str | None, step: Span, *keys: str | int) -> str | None:
        return fingerprint(text, self.noise, Place((step.step,), keys), self._ignores)

    def opening(self, call: Span, role: str) -> Hashable:
        """What `role` said before the first model call of this call's conversation."""
        first = self.conversation[call]
        if (first, role) not in self._keys:
            messages = first.history.messages() if first.history else []
            texts = [message.text for message in messages if message.role == role]
            self._keys[first, role] = tuple(
                self.fingerprint(text, first, "input", 0) for text in texts
            )
        return self._keys[first, role]

    def _follow_conversations(self) -> None:
        """Match the messages of each request to the earlier steps whose output they repeat."""
        seen: set[History] = set()
        call_with_history: dict[History, Span] = {}
        sources_by_key: dict[Hashable, list[Span]] = defaultdict(list)
        for step in self.steps:
            if step.kind != "llm":
                caller = self.caller(step)
                if caller is not None and caller in self.conversation:
                    self.conversation[step] = self.conversation[caller]
                    # Of the application's own retries, the model sees only the last.
                    earlier = sources_by_key["tool", step.call_id or step.title]
                    if step.call_id and earlier and earlier[-1].caller == step.caller:
                        earlier.pop()
                    earlier.append(step)
                continue
            uses: Counter[Hashable] = Counter()
            link, sources = step.history, []
            while link is not None and link not in seen:
                seen.add(link)
                # Ids and short replies repeat, so the latest mention goes to the latest step.
                key = _message_key(link.message)
                uses[key] += 1
                if uses[key] <= len(sources_by_key.get(key, ())):
                    self.message_source[link] = (
                        _replied_with(link, call_with_history) or sources_by_key[key][-uses[key]]
                    )
                    sources.append(self.message_source[link])
                link = link.previous
            previous = (self.caller(sources[0]) or sources[0]) if sources else None
            if previous is None and link is not None and link in call_with_history:
                previous = call_with_history[link] if link is not step.history else None
            if previous is not None:
                self.previous_call[step] = previous
            self.conversation[step] = step if previous is None else self.conversation[previous]
            if step.history is not None:
                call_with_history[step.history] = step
            if step.reply:
                sources_by_key[_message_key(Message("assistant", step.reply))].append(step)
        self._adopt_sub_agents()

    def _adopt_sub_agents(self) -> None:
        """A sub-agent belongs to the tool call that ran it, even where no span says so."""
        answered_at: dict[Span, int] = {}
        for call, previous in self.previous_call.items():
            answered_at.setdefault(previous, call.pos)
        running: list[Span] = []
        adopted: dict[Span, Span] = {}
        for step in self.steps:
            caller = self.caller(step)
            if caller is not None and caller in answered_at:
                running.append(step)
            if (
                self.conversation.get(step) is step
                and step not in self.parent_tool
                and step.history
            ):
                running = [
                    t for t in running if answered_at[self.run.spans[t.caller or 0]] > step.pos
                ]
                task = words_in(step.history.message.text) if running else set()
                fits = [
                    (_task_overlap(tool, task), -tool.pos)
                    for tool in running
                    if _may_contain(tool, step)
                ]
                if fits and max(fits)[0] > weights.TASK_SHARE:
                    adopted[step] = self.run.spans[-max(fits)[1]]
            if (
                conversation := self.conversation.get(step)
            ) in adopted and step not in self.parent_tool:
                self.parent_tool[step] = adopted[conversation]

    def concurrent(self, x: Span, y: Span) -> bool:
        """Whether two steps, or the branches that they are in, ran side by side."""
        if overlap(x, y) or (x.caller is not None and x.caller == y.caller):
            return True
        for group_x, group_y in zip(self._groups(x), self._groups(y), strict=True):
            if group_x is not None and group_y is not None and group_x != group_y:
                (start_x, end_x), (start_y, end_y) = self._extents[group_x], self._extents[group_y]
                if start_x < end_y and start_y < end_x:
                    return True
        tree, parent_tools = self.tree, (self.parent_tool.get(x), self.parent_tool.get(y))
        while tree.parent.get(x) is not tree.parent.get(y):
            if tree.depth[x] > tree.depth[y]:
                x = tree.parent[x]
            else:
                y = tree.parent[y]
        if x is not y and overlap(x, y):
            return True
        first, second = parent_tools
        if first is None or second is None or first is second:
            return False
        return first.caller is not None and first.caller == second.caller

    def _groups(self, step: Span) -> tuple[Hashable, Hashable]:
        return self.conversation.get(step), step.agent

    @cached_property
    def _extents(self) -> dict[Hashable, tuple[int, int]]:
        extents: dict[Hashable, tuple[int, int]] = {}
        for step in self.steps:
            for group in self._groups(step):
                extents[group] = extents.get(group, (step.pos,))[0], step.pos
        return extents

    @cached_property
    def nesting(self) -> dict[Span, int]:
        """For each step that ran inside a tool, inside how many. The outer steps come first."""
        inside: dict[Span, list[Span]] = defaultdict(list)
        for step in self.steps:
            if step in self.parent_tool:
                inside[self.parent_tool[step]].append(step)
        depths: dict[Span, int] = {}
        tools = [tool for tool in inside if tool not in self.parent_tool]
        for tool in tools:  # grows on the way down
            steps = inside.get(tool, [])
            depths |= dict.fromkeys(steps, depths.get(tool, 0) + 1)
            tools += steps
        return depths


def links_since(last: History | None, known: Container[History] = ()) -> list[History]:
    """The links of a history, oldest first, from after the latest that is known."""
    links = []
    while last is not None and last not in known:
        links.append(last)
        last = last.previous
    return links[::-1]


def overlap(x: Span, y: Span) -> bool:
    if x.start_ns is None or y.start_ns is None:
        return False
    return x.start_ns < (y.end_ns or y.start_ns) and y.start_ns < (x.end_ns or x.start_ns)


def _message_key(message: Message) -> Hashable:
    """What a message has in common with the step that it came from."""
    if message.role == "tool" and message.parts:
        return "tool", message.parts[0].id or message.parts[0].name
    if message.role != "assistant":
        return None
    calls = sorted(str(part.id or part.name) for part in message.parts if part.type == "tool_call")
    return tuple(calls) if calls else message.text


def _replied_with(link: History, call_with_history: dict[History, Span]) -> Span | None:
    """The model call whose request this link extends by that call's own reply."""
    call = call_with_history.get(link.previous) if link.previous else None
    if call is None or not call.reply:
        return None
    return (
        call
        if _message_key(Message("assistant", call.reply)) == _message_key(link.message)
        else None
    )


def _may_contain(tool: Span, step: Span) -> bool:
    return tool.start_ns is None or tool.end_ns is None or overlap(tool, step)


def _task_overlap(tool: Span, task: set[str]) -> float:
    """How much of a tool's arguments a sub-agent's task repeats."""
    arguments = parse_payload(tool.input or "")
    words = words_in(list(arguments.values()) if isinstance(arguments, dict) else arguments)
    return len(words & task) / len(words) if words else 0.0
