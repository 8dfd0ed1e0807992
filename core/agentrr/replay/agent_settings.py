"""How to run the agent: the `[agent]` section, flags or a case, and a run's input filled in."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from agentrr.errors import AgentrrError
from agentrr.model import Json, Run
from agentrr.model.paths import parse_path, select
from agentrr.replay.engine import Agent
from agentrr.replay.history import history_document
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.network.policy import NetworkPolicy, parse_allowances
from agentrr.replay.stubs import parse_stubs
from agentrr.replay.tools.policy import parse_tools
from agentrr.settings import Settings, Table
from agentrr.text.jsontext import dumps, parsed, text_of

_PLACEHOLDER = r"\{((?:input|attributes)[.\[][^{}]+|input|inputs|history|session_id)\}"
# A trace's text may be a whole argument or an option's value. Inside more text, it could be code.
_ARGUMENT = re.compile(rf"(-{{0,2}}[\w.-]+=)?{_PLACEHOLDER}")
_OPTION = re.compile(r"--?[^\W\d]")


@dataclass(frozen=True)
class AgentSettings(Table):
    command: list[str] | str = field(default_factory=list)  # text is split as a shell would
    stdin: Literal["json", "text"] | None = None
    tools: list[str] = field(default_factory=list)
    tool: list[str] = field(default_factory=list)
    live_tools: list[str] = field(default_factory=list)
    fill_results: bool = False
    allow: list[str] = field(default_factory=list)
    stub: list[str] = field(default_factory=list)
    freeze: bool = False
    timeout: float | None = None
    offline: bool = True

    @property
    def words(self) -> list[str]:
        try:
            return shlex.split(self.command) if isinstance(self.command, str) else self.command
        except ValueError as error:
            raise AgentrrError(f"agent.command: {error}") from None

    def over(self, settings: Settings | None) -> "AgentSettings":
        """These choices over the `[agent]` section. Lists add up, and a command replaces."""
        if settings is None or "agent" not in settings.tables:
            return self
        base = settings.section("agent", AgentSettings)
        return AgentSettings(
            command=self.command or base.command,
            stdin=self.stdin if self.command else base.stdin,  # it goes with its own command
            tools=base.tools + self.tools,
            tool=base.tool + self.tool,
            live_tools=base.live_tools + self.live_tools,
            fill_results=base.fill_results or self.fill_results,
            allow=base.allow + self.allow,
            stub=base.stub + self.stub,
            freeze=base.freeze or self.freeze,
            timeout=base.timeout if self.timeout is None else self.timeout,
            offline=base.offline or self.offline,
        )

    def agent_for(
        self, run: Run, *, any_provider: bool = False, fills_command: bool = True
    ) -> Agent:
        tools = parse_tools(self.tools, self.tool, self.live_tools, self.fill_results)
        stubs = parse_stubs(self.stub)
        if stubs.http and not self.offline:
            raise AgentrrError("an HTTP --stub needs --offline; without it, the request goes live")
        tools = replace(tools, stubs=stubs.tools)
        allowances = parse_allowances(self.allow)
        network = NetworkPolicy(self.offline, allowances, any_provider, stubs.http)
        command = list(_filled(self.words, run)) if fills_command else self.words
        agent = Agent(command, tools, self.timeout, network=network, stdin=self._stdin(run))
        return agent.frozen_at(run) if self.freeze else agent

    def _stdin(self, run: Run) -> bytes | None:
        if self.stdin is None:
            return None
        text = dumps(_facts(run)) if self.stdin == "json" else _value(run, "input")
        return f"{text}\n".encode(errors="backslashreplace")


def _facts(run: Run) -> dict[str, Json]:
    """What an agent can be given."""
    return {
        "input": parsed(run.input),
        "inputs": _user_turns(run),
        "history": history_document(run),
        "session_id": run.session_id,
        "attributes": run.attributes,
    }


def _user_turns(run: Run) -> list[str]:
    """Each message of the user that a model was asked to answer, other than inside a tool."""
    recorded, turns = RecordedCalls(run), dict[tuple[int, str], str]()
    for step in recorded.model_calls:
        if step.history and step.history.message.role == "user" and step not in recorded.inside:
            text = step.history.message.text
            turns[step.history.length, text] = text  # a retry asks the same again
    return list(turns.values())


def _value(run: Run, name: str) -> str:
    found = [value for _, value in select(_facts(run), parse_path(name).keys) if value is not None]
    if len(found) != 1:
        problem = "has more than one" if found else "has no"
        raise AgentrrError(
            f"{run.title} {problem} {name} to give the agent; `agentrr show` has its input"
        )
    return run.input if name == "input" and run.input is not None else text_of(found[0])


def _filled(words: list[str], run: Run) -> Iterator[str]:
    for at, word in enumerate(words):
        if not re.search(_PLACEHOLDER, word):
            yield word
            continue
        match = _ARGUMENT.fullmatch(word)
        if match is None or at == 0:
            raise AgentrrError(
                f"{word}: a placeholder must be a whole argument, or follow `--option=`, so that "
                """no trace is run as code. For a shell, write sh -c 'agent "$1"' sh {input}"""
            )
        option, name = match[1] or "", match[2]
        values = _user_turns(run) if name == "inputs" else [_value(run, name)]
        if not values:
            raise AgentrrError(f"{run.title} has no message from a user, for {word}")
        for value in values:
            if "\0" in value or re.search("[\ud800-\udfff]", value):
                raise AgentrrError(f'{word} cannot be an argument; set stdin = "json" in [agent]')
            if not option and "--" not in words[:at] and _OPTION.match(value):
                raise AgentrrError(
                    f"{word} begins with a dash in {run.title}, and would be read as an option; "
                    f"put `--` before it, or write --option={word}"
                )
            yield option + value
