"""One call of `pull`: find the traces, fetch every one of them, and ingest the replies."""

import asyncio
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import aiohttp

from agentrr.errors import AgentrrError
from agentrr.ingest.discover import Input
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.pipeline import write_bundle
from agentrr.ingest.reader import Reader
from agentrr.ingest.report import IngestReport
from agentrr.model.times import Window, format_time
from agentrr.pull.client import TIMEOUT, Client
from agentrr.pull.platform import Platform, Search
from agentrr.store.folder import StoreFolder, staging
from agentrr.workers import Progress, no_progress

_AT_ONCE = 4  # requests
_NAMED = 5  # missing traces, in a message
_MILLISECOND = 10**6


@dataclass(frozen=True)
class TraceChoice:
    """Which traces to pull: those named, or those of a session, a time span or both."""

    traces: Sequence[str] = ()
    session: str | None = None
    window: Window = field(default_factory=Window)

    def __post_init__(self) -> None:
        is_search = self.session is not None or self.window != Window()
        if not all(text.strip() for text in [*self.traces, self.session] if text is not None):
            raise AgentrrError("--trace and --session need an id, and one is empty")
        if self.traces and is_search:
            raise AgentrrError("--trace goes without --session, --since and --until")
        if not self.traces and not is_search:
            raise AgentrrError("say what to pull: --trace ID, --session ID or --since 24h")

    def search(self) -> Search:
        """The end is fixed here, so that traces which arrive meanwhile cannot shift the pages."""
        since, until = self.window
        until = time.time_ns() if until is None else until
        if since is not None and since >= until:
            raise AgentrrError(f"--since ({format_time(since)}) is in the future")
        # Not every API takes finer times.
        since = None if since is None else since - since % _MILLISECOND
        return Search(self.session, since, until + -until % _MILLISECOND)

    def words(self) -> list[str]:
        times = [None if ns is None else format_time(ns) for ns in self.window]
        given = [("--trace", trace) for trace in sorted(set(self.traces))]
        given += [
            (flag, value)
            for flag, value in zip(
                ("--session", "--since", "--until"), (self.session, *times), strict=True
            )
            if value is not None
        ]
        return [word for pair in given for word in pair]


def pull(
    platform: Platform,
    selection: TraceChoice,
    readers: Sequence[Reader],
    destination: StoreFolder | Path,
    options: IngestOptions,
    warn: Callable[[str], None],
    progress: Progress = no_progress,
) -> IngestReport:
    """Write one bundle that holds all of the selection, or raise and write nothing."""
    words = [platform.name, "--url", platform.endpoint.url]
    words += ["--project", platform.project] if platform.project else []
    pulled = shlex.join([*words, *selection.words()])
    options = replace(options, format=platform.reader, pulled=pulled)
    with staging(destination) as staged:
        (folder := staged.scratch / "replies").mkdir()
        try:
            files = asyncio.run(_download(platform, selection, folder, warn, progress))
        except AgentrrError as error:
            # A server's words get into messages, and it may repeat what it was sent.
            message = platform.endpoint.without_secrets(str(error))
            raise AgentrrError(f"{message}\nNo bundle was written.") from None
        names = [f"{platform.name}/{number:06}.json" for number in range(1, len(files) + 1)]
        inputs = [
            Input(name, name, file, file.stat().st_size, named=True, run_name=None)
            for name, file in zip(names, files, strict=True)
        ]
        report = write_bundle(inputs, readers, options, staged.folder, staged.scratch, progress)
        path, report.created = staged.publish(report.root, options.name or platform.name)
    report.bundle = str(path)
    return report


async def _download(
    platform: Platform,
    selection: TraceChoice,
    folder: Path,
    warn: Callable[[str], None],
    progress: Progress,
) -> list[Path]:
    wanted = {platform.trace_id(text.strip()) for text in selection.traces}
    search = None if wanted else selection.search()
    async with aiohttp.ClientSession(timeout=TIMEOUT) as session:
        client = Client(session, platform.endpoint, platform.key_advice, warn)
        await platform.connect(client)
        if search:
            async for found in platform.find(client, search):
                wanted.update(found)
                progress(f"Finding traces ({len(wanted):,})", 0, 1)
        if not wanted:
            raise AgentrrError(
                f"{_place(platform)} has no trace for {shlex.join(selection.words())}"
            )
        return await _Fetcher(platform, client, folder).all_of(sorted(wanted), progress)


def _place(platform: Platform) -> str:
    url = platform.endpoint.url
    return f"the project {platform.project} at {url}" if platform.project else url


@dataclass
class _Fetcher:
    """Saves replies as they come, and checks that they hold the traces asked for and no others."""

    platform: Platform
    client: Client
    folder: Path
    saved: int = 0

    async def all_of(self, trace_ids: list[str], progress: Progress) -> list[Path]:
        """The files in the order of the ids, so that the same replies give the same bundle."""
        size, done = self.platform.batch_size, 0
        starts = iter(range(0, len(trace_ids), size))
        files: dict[int, list[Path]] = {}

        async def work() -> None:
            nonlocal done
            for start in starts:
                files[start] = await self._batch(batch := trace_ids[start : start + size])
                done += len(batch)
                progress("Fetching", done, len(trace_ids))

        progress("Fetching", 0, len(trace_ids))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [file for start in sorted(files) for file in files[start]]

    async def _batch(self, trace_ids: list[str]) -> list[Path]:
        files, missing = [], set(trace_ids)
        async for page in self.platform.fetch(self.client, trace_ids):
            if others := set(page.trace_ids).difference(trace_ids):
                # Servers ignore a filter that is newer than they are, such as one for many ids.
                if len(trace_ids) > 1:
                    return [file for one in trace_ids for file in await self._batch([one])]
                raise AgentrrError(
                    f"{_place(self.platform)} answered with the trace {min(others)} when asked "
                    f"for {trace_ids[0]}; it may be too old to select by trace"
                )
            missing.difference_update(page.trace_ids)
            self.saved += 1
            files.append(self.folder / str(self.saved))
            files[-1].write_bytes(page.body)
        if missing:
            named = ", ".join(sorted(missing)[:_NAMED])
            more = f" and {len(missing) - _NAMED:,} more" if len(missing) > _NAMED else ""
            raise AgentrrError(f"{_place(self.platform)} has no trace {named}{more}")
        return files
