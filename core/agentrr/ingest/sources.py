"""Decide which reader reads each input, and which inputs are skipped."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr.ingest.detect import Surveyed, Unread, survey, tie
from agentrr.ingest.discover import Input
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.reader import Mappable, Reader
from agentrr.workers import Progress, run_all

_LISTED = 20


def survey_all(
    executor: Executor,
    inputs: Sequence[Input],
    readers: Sequence[Reader],
    options: IngestOptions,
    scratch: Path,
    progress: Progress,
) -> tuple[list[Surveyed], list[Unread]]:
    def attempt(among: Sequence[Reader]) -> tuple[list[Surveyed], list[Unread]]:
        tasks: list[Callable[[], Surveyed | Unread]] = [
            partial(survey, item, scratch / f"plain-{number}", among, forced)
            for number, item in enumerate(inputs)
        ]
        results = run_all(executor, tasks, "Opening", progress)
        sources = [result for result in results if isinstance(result, Surveyed)]
        return sources, [result for result in results if isinstance(result, Unread)]

    mapped = _mapped(readers, options.mapping)
    forced = _forced([*mapped, *readers], options.format)
    if mapped and forced and forced not in mapped:
        raise AgentrrError(f"--map does not apply to --format {forced.name}")
    sources, unread = attempt([*mapped, *readers])
    if mapped and not any(source.reader.family == mapped[0].family for source in sources):
        # A mapping is never ignored: either it reads the files, or they say why it cannot.
        sources, unread = attempt(mapped)
    if fatal := [item for item in unread if item.input.named or not sources]:
        raise AgentrrError(_explained(fatal))
    return tie(sources), unread


def _mapped(readers: Sequence[Reader], mapping: str | None) -> list[Reader]:
    if mapping is None:
        return []
    return [reader.with_mapping(mapping) for reader in readers if isinstance(reader, Mappable)]


def _forced(readers: Sequence[Reader], name: str | None) -> Reader | None:
    forced = next((reader for reader in readers if reader.name == name), None)
    if name and forced is None:
        names = ", ".join(dict.fromkeys(reader.name for reader in readers))
        raise AgentrrError(f"--format {name} is not known; the formats are {names}")
    return forced


def _explained(unread: list[Unread]) -> str:
    """One line for each file, and advice for the last: that with the most to say."""
    *others, advised = sorted(unread, key=lambda item: item.reason.count("\n"))
    lines = [f"{item.input.shown}: {item.summary}" for item in others[:_LISTED]]
    lines += [f"and {len(others) - _LISTED:,} more"] * (len(others) > _LISTED)
    return "\n".join([*lines, f"{advised.input.shown}: {advised.reason}"])
