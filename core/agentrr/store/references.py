"""From what a user typed to a run. An ambiguous reference fails; it never picks one."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from agentrr.bundle.files import looks_like_bundle
from agentrr.errors import AgentrrError
from agentrr.model import Run, short_id
from agentrr.model.times import format_time
from agentrr.store.catalog import Catalog
from agentrr.store.entries import CatalogEntry, as_entries, load
from agentrr.store.folder import StoreFolder
from agentrr.store.parts import Joiner
from agentrr.store.scan import stamp
from agentrr.store.update import open_catalog

_SESSION = "session:"
_SHORTEST_PREFIX = 4
_LISTED = 12


@dataclass(eq=False)
class RunFinder:
    """Resolves references: a name, an id, `session:ID`, `BUNDLE:RUN` or a file's path."""

    store: StoreFolder
    read_export: Callable[[str], Run]
    warn: Callable[[str], None]
    join: Joiner | None = None
    new_bundle: Path | None = None  # just written, so the catalog need not check it
    _opened: Catalog | None = field(default=None, init=False)
    _is_checked: bool = field(default=False, init=False)
    _warned: set[str] = field(default_factory=set, init=False)

    @property
    def catalog(self) -> Catalog:
        """With every bundle checked for changes."""
        if self._opened is None or not self._is_checked:
            self._opened, self._is_checked = self._open(is_quick=False), True
        return self._opened

    @property
    def listed(self) -> Catalog:
        """Which runs there are. Whatever is read from a bundle must go through `checked`."""
        self._opened = self._opened or self._open(is_quick=True)
        return self._opened

    def checked(self, choose: Callable[[Catalog], Iterable[str]]) -> Catalog:
        """A catalog in which the chosen bundles, at least, were checked for changes."""
        catalog = self.listed
        if self._is_checked:
            return catalog
        names = {n for name in choose(catalog) for n in (name, *catalog.bundles[name].joins)}
        if names and all(stamp(catalog.folder / n) == catalog.bundles[n].stamp for n in names):
            return catalog
        return self.catalog

    def newest(self, count: int) -> Catalog:
        """A catalog of only the bundles that hold the newest runs."""
        catalog = self.checked(lambda listed: listed.bundles_of_newest(count))
        return catalog.within(catalog.bundles_of_newest(count))

    def _open(self, is_quick: bool) -> Catalog:
        catalog = open_catalog(self.store, self.join, self.new_bundle, is_quick)
        notes = [
            f"skipped bundle {p}, which is damaged: {why}" for p, why in catalog.damaged.items()
        ]
        if catalog.cache_was_altered:
            notes.append(f"{self.store.cache} had been altered, and was rebuilt from the bundles")
        for note in notes:
            if note not in self._warned:
                self._warned.add(note)
                self.warn(note)
        return catalog

    def run(self, reference: str) -> Run:
        return self.locate(reference)[0]

    def locate(self, reference: str) -> tuple[Run, list[Path]]:
        """A run and the bundles that it is in: none for an export, perhaps many for a session."""
        entries = self.entries(reference)
        if entries is None and reference.endswith(".yaml"):
            from agentrr.store.run_text import is_run_text, read_run_text

            if is_run_text(Path(reference)):
                return read_run_text(Path(reference)), []
        if entries is None:
            return self.read_export(reference), []
        runs, bundles = load(entries), self._holders(entries)
        if len(runs) == 1:
            return runs[0], bundles
        from agentrr.assembly.session import join_session

        return join_session(runs), bundles

    def _holders(self, entries: list[CatalogEntry]) -> list[Path]:
        if self._opened is not None and self._opened.bundles.keys() >= {
            e.stored_as for e in entries
        }:
            return self._opened.holders(entries)
        return list(dict.fromkeys(entry.bundle for entry in entries))

    def bundles(self, reference: str) -> list[Path]:
        """A bundle, or else those that hold the run of that name or its parts."""
        if not self.store.matching(reference):
            found = matches(self.catalog, reference)
            if len(found) == 1 or len({entry.bundle for entry in found}) == 1:
                return self.catalog.holders(found)
        return [self.store.find(reference)]

    def bundle(self, reference: str) -> Path:
        first, *others = found = self.bundles(reference)
        if others:
            names = "".join(f"\n  {path.name}" for path in found)
            raise AgentrrError(f"{reference} has its parts in several bundles; name one:{names}")
        return first

    def entries(self, reference: str) -> list[CatalogEntry] | None:
        """One run's entry, or a session's in time order. None for the path of an export."""
        path = Path(reference)
        is_path = bool(reference) and looks_like_bundle(path)
        is_path |= os.path.exists(reference) and not path.is_dir()
        found = [] if is_path and "/" in reference else self._matches(reference)
        if found and is_path:
            raise AgentrrError(
                f"{reference} is both a stored run and a file; "
                f"write ./{reference} or {short_id(found[0].run_id)}"
            )
        if found:
            for entry in found:
                if fuller := self.listed.overlap.fuller.get(entry.run_id):
                    self.warn(f"{short_id(fuller)} is a fuller export of {reference}")
                elif later := self.listed.index.outgrown.get(entry.stored_as):
                    self.warn(f"the log of {reference} has grown since, and is in {later}")
            return _unambiguous(reference, found, reference.startswith(_SESSION))
        if is_path:
            return _unambiguous(reference, _runs_in(path)) if looks_like_bundle(path) else None
        for at in (at for at, character in enumerate(reference) if character == ":"):
            if at and self.store.matching(reference[:at]):
                inner = reference[at + 1 :]
                found = matches(_catalog_of(self.store.find(reference[:at])), inner)
                if found:
                    return _unambiguous(reference, found, inner.startswith(_SESSION))
        if reference and self.store.matching(reference):
            return _unambiguous(reference, _runs_in(self.store.find(reference)))
        raise AgentrrError(self._not_found_message(reference))

    def _matches(self, reference: str) -> list[CatalogEntry]:
        listed = self.listed
        found = matches(listed, reference)
        catalog = self.checked(lambda _: [entry.stored_as for entry in found])
        return found if catalog is listed else matches(catalog, reference)

    def _not_found_message(self, reference: str) -> str:
        if not self.catalog.bundles and not self.catalog.damaged:
            return (
                f"no run or file named {reference}, and the store {self.store.path} is empty; "
                "start with `agentrr ingest FILE`"
            )
        import difflib

        names = self.catalog.entries["name"].drop_null().unique().to_pylist()[:5000]
        close = difflib.get_close_matches(reference, names, 3)
        hint = f"did you mean {' or '.join(close)}?" if close else "`agentrr ls` lists the runs"
        where = "the intact bundles of " if self.catalog.damaged else ""
        return f"no run named {reference} in {where}{self.store.path}; {hint}"


def matches(catalog: Catalog, reference: str) -> list[CatalogEntry]:
    """The distinct runs that a name, an id, an id's prefix or `session:ID` could mean."""
    found = catalog.equal("name", reference) + catalog.equal("trace_id", reference)
    found += catalog.equal("run_id", reference)
    if not found and reference.startswith(_SESSION):
        found = catalog.equal("session_id", reference.removeprefix(_SESSION))
    if not found and len(reference) >= _SHORTEST_PREFIX:
        prefix = reference.lower().removeprefix("0x")
        found = [e for e in catalog.starting("run_id", prefix) if "-" not in e.run_id]
        found += catalog.starting("trace_id", prefix) + catalog.starting("trace_id", reference)
    return catalog.current(found)


def reference_to(catalog: Catalog, run_id: str, name: str | None) -> str:
    """The friendliest reference that means this run alone."""
    if not name or name.startswith("-") or os.path.isfile(name):
        return short_id(run_id)
    is_alone = [entry.run_id for entry in matches(catalog, name)] == [run_id]
    return name if is_alone else short_id(run_id)


def entries_in(bundle: Path) -> list[CatalogEntry]:
    catalog = _catalog_of(bundle)
    return as_entries(catalog.entries, catalog.folder)


def _runs_in(bundle: Path) -> list[CatalogEntry]:
    catalog = _catalog_of(bundle)
    return catalog.current(as_entries(catalog.entries, catalog.folder))


def _catalog_of(bundle: Path) -> Catalog:
    catalog = open_catalog(StoreFolder(bundle))
    for problem in catalog.damaged.values():
        raise AgentrrError(f"bundle {bundle} is damaged: {problem}")
    return catalog


def _unambiguous(
    reference: str, found: list[CatalogEntry], is_session: bool = False
) -> list[CatalogEntry]:
    if len(found) == 1 or (found and is_session):
        return found
    if not found:
        raise AgentrrError(f"{reference} holds no run")
    lines = [f"{reference} could be any of {len(found):,} runs; name one by its id:"]
    for entry in found[:_LISTED]:
        when = "" if entry.start_ns is None else format_time(entry.start_ns)[:19]
        about = [entry.name, when, entry.source and f"from {entry.source}", f"in {entry.stored_as}"]
        lines.append("  " + "  ".join(filter(None, [short_id(entry.run_id), *about])))
    if len(found) > _LISTED:
        lines.append("  ... `agentrr ls` lists them all")
    raise AgentrrError("\n".join(lines))
