"""Read and write a case: a folder with a run, and a file of what the agent should do on it."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import tomli_w
from pydantic import BaseModel, Field, JsonValue

from agentrr.bundle.reader import Bundle
from agentrr.decision.read import is_attribute
from agentrr.errors import AgentrrError
from agentrr.model import Run
from agentrr.model.paths import parse_path, split_assignment
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.settings import read_toml, validated
from agentrr.store.references import RunFinder
from agentrr.store.save_run import save_run
from agentrr.text.jsontext import is_json, loads

CASE_FILE, RUN_FOLDER = "case.toml", "run"
_HEADER = '# Set status to "fixed" once the agent passes. A failure is then a regression.\n'


class Expectations(BaseModel, extra="forbid"):
    calls: list[str] = []
    never_calls: list[str] = []
    equal: dict[str, JsonValue] = {}  # by path
    contains: dict[str, str] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self.never_calls or self.equal or self.contains)


class Case(BaseModel, extra="forbid"):
    note: str = ""
    status: Literal["open", "fixed"] = "open"
    command: list[str] = Field(min_length=1)
    directory: str = "."  # where the command runs, from the case's folder
    stdin: Literal["json", "text"] | None = None
    offline: bool = False
    allow: list[str] = []
    tools: list[str] = []
    tool: list[str] = []
    fill_results: bool = False
    ignore: list[str] = []
    freeze: bool = False
    min_pass_rate: float = Field(1.0, ge=0, le=1)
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


def read_case(folder: Path) -> Case:
    file = folder / CASE_FILE
    case = validated(Case, read_toml(file), file)
    if case.expect.is_empty:
        raise AgentrrError(f"{file}: [expect] is empty, so the case could never fail")
    return case


def parse_expectations(
    equal: list[str], contains: list[str], calls: list[str], never: list[str]
) -> Expectations:
    values, texts = (dict(map(split_assignment, assignments)) for assignments in (equal, contains))
    if any(is_attribute(parse_path(path)) for path in (*values, *texts)):
        raise AgentrrError("a re-run has no attributes; expect a field of the outcome or of a step")
    fields = {path: loads(text) if is_json(text) else text for path, text in values.items()}
    expect = Expectations(calls=calls, never_calls=never, equal=fields, contains=texts)
    if expect.is_empty:
        raise AgentrrError("say what should happen, such as --expect decision=approve")
    return expect


def add_case(
    case: Case,
    finder: RunFinder,
    reference: str,
    folder: Path,
    name: str | None,
    redact: Callable[[Run], Run] | None = None,
) -> Path:
    """Write the case and a copy of its run into a new folder below `folder`."""
    run = finder.run(reference)
    for tool in {*case.expect.calls, *case.expect.never_calls} - RecordedCalls(run).tools.keys():
        finder.warn(f"{run.title} neither offers nor calls a tool named {tool}")
    name = re.sub(r"[^\w.-]+", "_", name or run.title).strip(".-") or "case"
    path = folder / name
    if path.exists():
        raise AgentrrError(f"{path} exists; choose another --name")
    case.directory = os.path.relpath(Path.cwd(), path.absolute())
    text, redacted_from = case_text(case), None
    if redact is not None:
        entries = finder.entries(reference)
        redacted_from = Bundle(entries[0].bundle).manifest.root if entries else None
        run = redact(run)
    run.source = None
    save_run(run, name, path / RUN_FOLDER, redacted_from)
    (path / CASE_FILE).write_text(text, "utf-8")
    return path


def case_text(case: Case) -> str:
    """Settings that have their default are left out, except those that people edit."""
    settings = case.model_dump(exclude={"expect"}, exclude_defaults=True)
    document = {"note": case.note, "status": case.status, **settings}
    try:
        text = tomli_w.dumps(document | {"expect": case.expect.model_dump()})
    except TypeError:
        raise AgentrrError("a case file is TOML, which has no null; expect another value") from None
    return _HEADER + text.encode("utf-8", "replace").decode()  # TOML has no lone surrogates
