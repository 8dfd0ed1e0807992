"""The safety rule: withhold any reply that would make the agent run a tool it may not run."""

from collections import Counter
from collections.abc import Iterable

from agentrr.model import Part, Span
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.server.answers import Miss
from agentrr.replay.tools.policy import ToolPolicy
from agentrr.text.jsontext import parsed


class ToolGuard:
    def __init__(self, tools: ToolPolicy, recorded: RecordedCalls | None = None) -> None:
        self.tools = tools
        self.hook_loaded = False
        self.targets_loaded: set[str] = set()
        self.mocked: set[str] = set()  # as the agent's own process has confirmed
        # The agent's own code may call these after any reply.
        unprompted = recorded.unprompted if recorded else []
        self._unprompted = [step.title for step in unprompted if tools.requires_mock(step)]
        self.answer_tools = recorded.answer_tools if recorded else set()
        self.over_mcp: set[str] = set()
        self._waiting: list[Part] = []  # calls handed out
        self.calls: Counter[str] = Counter()  # of mocks, whose results no request has shown yet
        # The framework may have refused such a call, before any function ran.
        self._failed = {s.call_id for s in recorded.tool_calls if s.error} if recorded else set()
        self._fatal_miss: Miss | None = None
        self.to_fill: dict[str, Part] = {}  # calls handed out whose real tool is to fail, by id

    def check_reply(self, asked_for: Iterable[str], reply: Span, step: Span | None) -> Miss | None:
        """Withhold the reply, or else note its calls. `step` is None for a live reply."""
        names = dict.fromkeys((*asked_for, *self._unprompted))
        lacking = tuple(n for n in names if n not in self.mocked and not self.tools.allows(n))
        if not lacking:
            for call in reply.calls:
                if call.name and not self.tools.allows(call.name):
                    self._waiting.append(call)
                elif call.id and call.name not in self.mocked and self.tools.fills(call.name or ""):
                    self.to_fill[call.id] = call
            return None
        message = (
            f"the reply{f' of {step.label}' if step else ''} was held back: the agent would call "
            f"{', '.join(lacking)}, with no stand-in. {self._advice(lacking[0])}"
        )
        return Miss("no_stand_in", message, step, tools=lacking)

    def _advice(self, tool: str) -> str:
        named = f"--tool {tool}=MODULE:FUNCTION"
        allow = f"or let it run for real with --live-tools {tool}"
        targets = self.tools.named_targets
        if found := [function.target for function in self.tools.found if function.tool == tool]:
            targets = found
        elif self.tools.has_searched and not targets:
            return (
                f"No Python function was found for it. Name one with {named}, let it fail and "
                f"be given its recorded result with --fill-results, use `agentrr mcp`, {allow}"
            )
        if not targets:
            ways = "Give --offline, name its Python module with --tools MODULE, use `agentrr mcp`"
            return f"{ways}, {allow}"
        if not self.hook_loaded:
            return (
                "The hook for --tools did not load: the agent is not Python 3.9 or later, or it "
                f"ignores PYTHONPATH (python -I, -E or -S, a container). Mend that, {allow}"
            )
        if absent := [target for target in targets if target not in self.targets_loaded]:
            return f"The agent has not loaded {', '.join(absent)}. Correct --tools, {allow}"
        return (
            f"No function {tool} that returns a result is defined in "
            f"{', '.join(dict.fromkeys(targets))}. Name it with {named}, {allow}"
        )

    def check_request(self, asked: Span) -> Miss | None:
        """Stop the replay if a request has a tool result that no mock gave: real code ran."""
        self._fatal_miss = self._fatal_miss or self._check_duplicate_tools(asked)
        link = asked.history if self._waiting else None
        results: list[Part] = []
        while link is not None and link.message.role != "assistant":
            results += link.message.parts
            link = link.previous
        for part in sorted(results, key=lambda part: part.id in self._failed):
            tool = self._answered_tool(part)
            if tool is None or (not self.calls[tool] and part.id in self._failed):
                continue
            self.calls[tool] -= 1
            if self.calls[tool] < 0:
                message = (
                    f"the agent has a result of {tool} that its stand-in did not give, so the "
                    "real tool may have run. Nothing more is served. Name the function that "
                    f"it calls with --tool {tool}=MODULE:FUNCTION"
                )
                self._fatal_miss = self._fatal_miss or Miss("bypassed", message, tools=(tool,))
        return self._fatal_miss

    def _answered_tool(self, result: Part) -> str | None:
        """Take the call that a result answers from those waiting. Some APIs give calls no id."""
        for at, call in enumerate(self._waiting):
            if call.id == result.id if call.id and result.id else call.name == result.name:
                return self._waiting.pop(at).name
        return None

    def _check_duplicate_tools(self, asked: Span) -> Miss | None:
        """A tool that is offered twice comes both from `agentrr mcp` and from a real server."""
        listed = parsed(asked.tools) if self.over_mcp else None
        names = Counter(str(tool.get("name")) for tool in listed or () if isinstance(tool, dict))
        twice = tuple(name for name in sorted(self.over_mcp) if names[name] > 1)
        message = (
            f"the agent has another {', '.join(twice)} besides that of `agentrr mcp`, and might "
            "call it. Give `agentrr mcp` --only for the tools that it replaces"
        )
        return Miss("no_stand_in", message, tools=twice) if twice else None
