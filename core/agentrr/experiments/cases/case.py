"""A case: a folder with a run, and a file of how to replay it and what the agent should do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import tomli_w
from pydantic import BaseModel, Field

from agentrr.errors import AgentrrError
from agentrr.experiments.cases.expectations import Expectations
from agentrr.model import Run
from agentrr.replay.agent_settings import AgentSettings
from agentrr.replay.network.exchanges import has_http
from agentrr.settings import read_toml, validated
from agentrr.store.references import RunFinder
from agentrr.store.run_text import read_run_text

CASE_FILE, RUN_FILE = "case.toml", "run.yaml"
_RUN_BUNDLE = "run"  # where release 0.1.0 kept the run
_HEADER = '# Set status to "fixed" once the agent passes. A failure is then a regression.\n'


class ReplayOptions(BaseModel, extra="forbid", populate_by_name=True):
    """The options of `replay`, under their own names."""

    command: list[str] = []
    directory: str = "."  # where the command runs, from the case's folder
    stdin: Literal["json", "text"] | None = None
    offline: bool = False
    online: bool = False
    allow: list[str] = []
    tools: list[str] = []
    tool: list[str] = []
    live_tools: list[str] = []
    stub: list[str] = []
    fill_results: bool = False
    freeze: bool = False
    port: int = Field(default=0, ge=0, le=65535)
    timeout: float | None = Field(default=None, ge=0)
    decision: str | None = None
    ignore: list[str] = []
    noise_from: list[tuple[str, str]] = []
    assignments: list[str] = Field(default=[], alias="set")
    take: list[str] = []
    others: list[str] = Field(default=[], alias="with")
    live_from: str | None = Field(default=None, alias="from")
    perturb: str | None = None
    seed: int | None = None
    trials: int | None = Field(default=None, ge=1)
    min_pass_rate: float | None = Field(default=None, ge=0, le=1)

    def with_flags(self, flags: "ReplayOptions") -> Self:
        """Lists add up, and any other option that `flags` has replaces this one's."""
        changes = {
            name: [*getattr(self, name), *value] if isinstance(value, list) else value
            for name, value in flags.model_dump(
                exclude_defaults=True, exclude={"directory"}
            ).items()
        }
        if flags.command:
            changes |= flags.model_dump(include={"command", "directory", "stdin"})
        if flags.offline or flags.online:
            changes |= flags.model_dump(include={"offline", "online"})
        return self.model_copy(update=changes)

    def agent_settings(self) -> AgentSettings:
        return AgentSettings(**self.model_dump(include=set(AgentSettings.__dataclass_fields__)))


class SavedCase(ReplayOptions):
    note: str = ""
    status: Literal["open", "fixed"] = "open"
    command: list[str] = Field(min_length=1)
    expect: Expectations


def find_cases(paths: Sequence[Path]) -> list[Path]:
    """The folder of each case at or below these paths."""
    found: dict[Path, None] = {}
    for path in paths:
        files = [path] if path.is_file() else sorted(path.rglob(CASE_FILE))
        if not files:
            raise AgentrrError(f"there is no case in {path}; `agentrr test add` makes one")
        found |= dict.fromkeys(file.parent for file in files)
    return list(found)


def read_case(folder: Path) -> SavedCase:
    file = folder / CASE_FILE
    case = validated(SavedCase, read_toml(file), file)
    if case.expect.is_empty:
        raise AgentrrError(f"{file}: [expect] is empty, so the case could never fail")
    return case


def read_run(folder: Path, finder: RunFinder) -> Run:
    if (folder / RUN_FILE).exists():
        return read_run_text(folder / RUN_FILE)
    if not (folder / _RUN_BUNDLE).exists():
        raise AgentrrError(f"{folder} has no {RUN_FILE}")
    return finder.run(str((folder / _RUN_BUNDLE).absolute()))


def refuse_unseen_requests(case: SavedCase, run: Run) -> None:
    if case.expect.reads_requests and not (case.offline and has_http(run)):
        raise AgentrrError("to expect a field of a request, use `record --http` and --offline")


def case_text(case: SavedCase) -> str:
    """Settings that have their default are left out, except those that people edit."""
    settings = case.model_dump(exclude={"expect"}, exclude_defaults=True, by_alias=True)
    document = {"note": case.note, "status": case.status, **settings}
    try:
        text = tomli_w.dumps(document | {"expect": case.expect.model_dump()})
    except TypeError:
        raise AgentrrError("a case file is TOML, which has no null; expect another value") from None
    return _HEADER + text.encode("utf-8", "replace").decode()  # TOML has no lone surrogates
