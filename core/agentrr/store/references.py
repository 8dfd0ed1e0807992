"""From what a user typed to a run. An ambiguous reference fails; it never picks one."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agentrr.bundle.files import looks_like_bundle
from agentrr.errors import AgentrrError
from agentrr.model import Run, short_id
from agentrr.model.times import format_time
from agentrr.store.catalog import Catalog, open_catalog
from agentrr.store.entries import CatalogEntry, as_entries, load
from agentrr.store.folder import Store

_SESSION = "session:"
_SHORTEST_PREFIX = 4
_LISTED = 12


@dataclass(eq=False)
class RunFinder:
    """Resolves references: a name, an id, `session:ID`, `BUNDLE:RUN` or a file's path."""

    store: Store
    read_export: Callable[[str], Run]
    warn: Callable[[str], None]
    new_bundle: Path | None = None  # just written, so the catalog need not check it

    @cached_property
    def catalog(self) -> Catalog:
        catalog = open_catalog(self.store, self.new_bundle)
        if catalog.cache_was_altered:
            self.warn(f"{self.store.cache} had been altered, and was rebuilt from the bundles")
        for path, problem in catalog.damaged.items():
            self.warn(f"skipped bundle {path}, which is damaged: {problem}")
        return catalog

    def run(self, reference: str) -> Run:
        return self.locate(reference)[0]

    def locate(self, reference: str) -> tuple[Run, list[Path]]:
        """A run and the bundles that it is in: none for an export, perhaps many for a session."""
        entries = self.entries(reference)
        if entries is None:
            return self.read_export(reference), []
        runs, bundles = load(entries), list(dict.fromkeys(entry.bundle for entry in entries))
        if len(runs) == 1:
            return runs[0], bundles
        from agentrr.assembly.session import join_session

        return join_session(runs), bundles

    def bundle(self, reference: str) -> Path:
        """A bundle, or else the one that holds the run of that name."""
        if not self.store.matching(reference):
            holders = {entry.bundle for entry in matches(self.catalog, reference)}
            if len(holders) == 1:
                return holders.pop()
        return self.store.find(reference)

    def entries(self, reference: str) -> list[CatalogEntry] | None:
        """One run's entry, or a session's in time order. None for the path of an export."""
        path = Path(reference)
        is_path = bool(reference) and looks_like_bundle(path)
        is_path |= os.path.exists(reference) and not path.is_dir()
        found = [] if is_path and "/" in reference else matches(self.catalog, reference)
        if found and is_path:
            raise AgentrrError(
                f"{reference} is both a stored run and a file; "
                f"write ./{reference} or {short_id(found[0].run_id)}"
            )
        if found:
            for entry in found:
                if fuller := self.catalog.overlap.fuller.get(entry.run_id):
                    self.warn(f"{short_id(fuller)} is a fuller export of {reference}")
            return _unambiguous(reference, found, reference.startswith(_SESSION))
        if is_path:
            return _unambiguous(reference, entries_in(path)) if looks_like_bundle(path) else None
        for at in (at for at, character in enumerate(reference) if character == ":"):
            if at and self.store.matching(reference[:at]):
                inner = reference[at + 1 :]
                found = matches(_catalog_of(self.store.find(reference[:at])), inner)
                if found:
                    return _unambiguous(reference, found, inner.startswith(_SESSION))
        if reference and self.store.matching(reference):
            return _unambiguous(reference, entries_in(self.store.find(reference)))
        raise AgentrrError(self._not_found_message(reference))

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
    replaced = set(catalog.replaced)
    found = [entry for entry in found if entry.stored_as not in replaced] or found
    found.sort(key=lambda entry: catalog.bundles[entry.stored_as].subset)  # a whole one has more
    distinct = {entry.run_id: entry for entry in reversed(found)}
    fuller = catalog.overlap.fuller
    current = [entry for entry in distinct.values() if fuller.get(entry.run_id) not in distinct]
    return sorted(current, key=lambda entry: (entry.start_ns or 0, entry.run_id))


def reference_to(catalog: Catalog, run_id: str, name: str | None) -> str:
    """The friendliest reference that means this run alone."""
    if not name or name.startswith("-") or os.path.isfile(name):
        return short_id(run_id)
    is_alone = [entry.run_id for entry in matches(catalog, name)] == [run_id]
    return name if is_alone else short_id(run_id)


def entries_in(bundle: Path) -> list[CatalogEntry]:
    catalog = _catalog_of(bundle)
    return as_entries(catalog.entries, catalog.folder)


def _catalog_of(bundle: Path) -> Catalog:
    catalog = open_catalog(Store(bundle))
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
