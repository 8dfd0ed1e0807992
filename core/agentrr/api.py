"""The Python API. Each method imports what it needs, so that the commands on top start quickly."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from agentrr.defaults import CONFIG_VARIABLE, DEFAULT_STORE, STORE_VARIABLE
from agentrr.errors import AgentrrError
from agentrr.model import Run
from agentrr.process import allow_deep_json
from agentrr.settings import load_settings
from agentrr.store.folder import StoreFolder
from agentrr.store.parts import SplitTrace
from agentrr.store.references import RunFinder
from agentrr.workers import Progress, Workers, no_progress

if TYPE_CHECKING:
    import pyarrow as pa

    from agentrr.compare.runs import Comparison
    from agentrr.diff.options import CompareOptions
    from agentrr.evidence.audit import Verification
    from agentrr.ingest.report import IngestReport
    from agentrr.replay.job import ReplayResult

Name: TypeAlias = str | os.PathLike[str]  # of a file, a bundle or a run
Names: TypeAlias = Name | Iterable[Name]
# Given the paths that they will read, the workers of a cluster.
OpenWorkers: TypeAlias = Callable[[Iterable[Path]], AbstractContextManager[Workers]]


def open_store(path: Name | None = None, *, config: Name | None = None) -> "Store":
    """A folder of bundles, or one bundle. The folder is made by the first ingest.

    The defaults are the command's: `AGENTRR_STORE` or `.agentrr`, and `AGENTRR_CONFIG` or
    `agentrr.toml`. Warnings go to the logger `agentrr`.
    """
    import logging

    logger = logging.getLogger("agentrr")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    allow_deep_json()
    folder = Path(path or os.environ.get(STORE_VARIABLE) or DEFAULT_STORE).absolute()
    config = config or os.environ.get(CONFIG_VARIABLE)
    new_finder = partial(run_finder, folder, partial(logger.warning, "%s"))
    return Store(new_finder, Path(config).absolute() if config else None)


def run_finder(folder: Path, warn: Callable[[str], None]) -> RunFinder:
    def read(path: str) -> Run:
        from agentrr import installed
        from agentrr.ingest.job import read_export

        return read_export(path, installed.readers(), warn)

    def join(traces: Sequence[SplitTrace]) -> Iterable[Run | None]:
        from agentrr import installed
        from agentrr.ingest.join import join_parts

        return join_parts(installed.readers(), traces)

    return RunFinder(StoreFolder(folder), read, warn, join)


class Store:
    """What `open_store` returns. It holds nothing open, and each call sees the store as it is."""

    def __init__(
        self,
        finder: Callable[[], RunFinder],
        config: Path | None = None,
        progress: Progress = no_progress,
    ) -> None:
        self._finder, self._config, self._progress = finder, config, progress

    def __repr__(self) -> str:
        return f"<agentrr store {self.path}>"

    @property
    def path(self) -> Path:
        return self._finder().store.path

    def ingest(
        self,
        paths: Names,
        *,
        name: str | None = None,
        format: str | None = None,
        map: Name | None = None,
        encoding: str | None = None,
        run_by: str | None = None,
        strict: bool = False,
        output: Name | None = None,
        workers: Workers = 1,
    ) -> "IngestReport":
        """Read files, folders or zips into one new bundle.

        With more than one worker, a script needs the usual `if __name__ == "__main__":`.
        """
        from agentrr import installed
        from agentrr.ingest import job
        from agentrr.ingest.options import IngestOptions
        from agentrr.text.decoding import read_text

        finder = self._finder()
        if not (listed := _listed(paths)):
            raise AgentrrError("nothing to ingest: no path was given")
        mapping = read_text(Path(map), finder.warn) if map else None
        options = IngestOptions(
            format, name, strict, workers, mapping=mapping, run_by=run_by, encoding=encoding
        )
        destination = Path(output) if output else finder.store
        return job.ingest(listed, installed.readers(), destination, options, self._progress)

    def run(self, reference: Name) -> Run:
        """By name, id, `session:ID`, `BUNDLE:RUN`, or the path of an export that holds one run."""
        return _found(self._finder(), reference)

    def compare(
        self,
        a: Run | Name,
        b: Run | Name,
        *,
        level: str | None = None,
        decision: str | None = None,
        ignore: str | Iterable[str] = (),
        noise_from: tuple[str, str] | None = None,
    ) -> "Comparison":
        """What `diff` and `bisect-divergence` find. `a` is the good run, if there is one."""
        from agentrr.analysis.in_store import compare_in_store

        finder = self._finder()
        options = self._options(finder, level, decision, ignore, noise_from)
        return compare_in_store(finder, _found(finder, a), _found(finder, b), options)

    def query(self, sql: str, parameters: Sequence[object] = ()) -> "pa.Table":
        """Run one SELECT over the views. Each `?` in it takes one of the parameters."""
        from agentrr.query.database import open_database

        catalog = self._finder().catalog
        for path, problem in catalog.damaged.items():
            raise AgentrrError(f"the answer would leave out {path}, which is damaged: {problem}")
        with open_database(catalog) as database:
            return database.table(sql, parameters)

    def verify(
        self,
        bundles: Names = (),
        *,
        root: str | None = None,
        signers: Name | None = None,
        signed_by: str | Iterable[str] = (),
        tsa_ca: Name | None = None,
        allow_subset: bool = False,
        sources: Names = (),
        reread: bool = False,
        workers: int | OpenWorkers = 1,
    ) -> "Verification":
        """Check these bundles, or else all. The result is true only if every check passed."""
        from agentrr import installed
        from agentrr.evidence.audit import Trust, verify_bundles

        trust = Trust(
            root,
            Path(signers) if signers else None,
            tuple(_listed(signed_by)),
            Path(tsa_ca) if tsa_ca else None,
            allow_subset,
        )
        return verify_bundles(
            self._finder(),
            _listed(bundles),
            trust,
            [Path(source) for source in _listed(sources)],
            workers if callable(workers) else lambda paths: nullcontext(workers),
            self._progress,
            installed.readers() if reread else None,
        )

    def replay(
        self,
        run: Run | Name,
        command: Sequence[Name] | str = (),
        *,
        allow: str | Iterable[str] = (),
        stub: str | Iterable[str] = (),
        tools: Names = (),
        tool: str | Iterable[str] = (),
        live_tools: str | Iterable[str] = (),
        fill_results: bool = False,
        freeze: bool = False,
        timeout: float | None = None,
        ignore: str | Iterable[str] = (),
    ) -> "ReplayResult":
        """Run the agent on the run's answers, with no network. The result is true if it passed.

        The keywords add to the `[agent]` section, which also gives the command if there is none.
        """
        from agentrr import installed
        from agentrr.replay.agent_settings import AgentSettings
        from agentrr.replay.quiet import replay_quietly

        settings = AgentSettings(
            command if isinstance(command, str) else _listed(command),
            allow=_listed(allow),
            stub=_listed(stub),
            tools=_listed(tools),
            tool=_listed(tool),
            live_tools=_listed(live_tools),
            fill_results=fill_results,
            freeze=freeze,
            timeout=timeout,
        ).over(load_settings(self._config))
        if not settings.words:
            raise AgentrrError("give the agent's command, or set it in [agent] of agentrr.toml")
        finder = self._finder()
        found, options = _found(finder, run), self._options(finder, None, None, ignore, None)
        agent = settings.agent_for(found)
        return replay_quietly(found, agent, installed.protocols(), options.ignores)

    def _options(
        self,
        finder: RunFinder,
        level: str | None,
        decision: str | None,
        ignore: str | Iterable[str],
        noise_from: tuple[str, str] | None,
    ) -> "CompareOptions":
        from agentrr.compare.settings import CompareChoices, merge_choices
        from agentrr.diff.level import Level

        if level is not None and level not in list(Level):
            raise AgentrrError(f"{level} is no level; the levels are {', '.join(Level)}")
        pairs = [noise_from] if noise_from else []
        choices = CompareChoices(Level(level) if level else None, decision, _listed(ignore), pairs)
        return merge_choices(choices, load_settings(self._config), finder.run).options


def _found(finder: RunFinder, run: Run | Name) -> Run:
    if isinstance(run, Run):
        return run
    # A Path is a file even where a stored run has the same name.
    return finder.run(run if isinstance(run, str) else os.path.join(os.curdir, run))


def _listed(names: Names) -> list[str]:
    return [
        os.fspath(name) for name in ([names] if isinstance(names, str | os.PathLike) else names)
    ]
