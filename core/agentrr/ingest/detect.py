"""Decide which reader reads each input, which inputs are skipped, and where each can be cut."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from agentrr.errors import AgentrrError
from agentrr.ingest.attachments import HasAttachments, link_attachments
from agentrr.ingest.discover import Input
from agentrr.ingest.envelope import envelope_finder
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.readable import ReadableFile, convert, decompress, unwrapped_forms
from agentrr.ingest.reader import (
    MAX_RECORD,
    Configurable,
    KnowsOthers,
    Mappable,
    Reader,
    ReaderSetup,
)
from agentrr.ingest.report import LISTED
from agentrr.ingest.unread.pages import ExportPage, page_in
from agentrr.text.decoding import UTF_8, codec_name
from agentrr.workers import Progress, run_all

_ZIP = b"PK\x03\x04"


@dataclass(frozen=True)
class DetectedInput:
    """An input whose format is known."""

    input: Input
    readable: ReadableFile
    setup: ReaderSetup
    by_line: bool
    page: ExportPage
    group: str | None = None  # the trace that all its records join, with those of linked files
    attachment_key: str | None = None  # if it has no records, and another file's refer to it
    attachments: Path | None = None  # the folder of those

    @property
    def reader(self) -> Reader:
        return self.setup.reader


@dataclass(frozen=True)
class SkippedInput:
    input: Input
    reason: str  # lines after the first say what to do

    @property
    def summary(self) -> str:
        return self.reason.partition("\n")[0]


def detect(
    item: Input,
    copy: Path,
    readers: Sequence[Reader],
    forced: Reader | None,
    encoding: str | None = None,
    is_mapped: bool = False,
) -> DetectedInput | SkippedInput:
    if item.skip_reason:
        return SkippedInput(item, item.skip_reason)
    wary = () if forced or is_mapped else readers
    try:
        readable = decompress(item, copy)
        head = readable.head()
        if head[257:262] == b"ustar":
            return SkippedInput(item, "a tar file under another name\nName it *.tar or *.tar.gz.")
        if _is_binary(head, readers, forced):
            _refuse_other_product(head, wary)
            return _with_reader(item, readable, head, readers, forced)
        find = envelope_finder(readers)
        if encoding is None and (envelope := find(head, False)) and envelope.cuts_characters:
            encoding = UTF_8
        readable = convert(item, readable, copy, encoding)
        head = head if readable.encoding == UTF_8 else readable.head()
        _refuse_other_product(head, wary)
        reasons = []
        for form, form_head in unwrapped_forms(readable, head, find, copy):
            try:
                return _with_reader(item, form, form_head, readers, forced)
            except AgentrrError as error:
                names = form.origin.names if form.origin else []
                reasons.append((len(names), "".join(f"in {n}: " for n in names) + str(error)))
        return SkippedInput(item, max(reasons)[1])  # the innermost form has the program's own keys
    except (PermissionError, FileNotFoundError) as error:
        return SkippedInput(item, error.strerror or "cannot be read")
    except AgentrrError as error:
        return SkippedInput(item, str(error))


def _refuse_other_product(head: bytes, readers: Sequence[Reader]) -> None:
    for reader in readers:
        if isinstance(reader, KnowsOthers) and (name := reader.other_product(head)):
            raise AgentrrError(
                f"this is {name}, which agentrr does not read\n"
                "--format or --map reads what it can of it, and names the rest as a gap."
            )


def _with_reader(
    item: Input,
    readable: ReadableFile,
    head: bytes,
    readers: Sequence[Reader],
    forced: Reader | None,
) -> DetectedInput:
    """Raises AgentrrError if no reader takes the file."""
    if readable.size <= len(head) and not head.removeprefix(b"\xef\xbb\xbf").strip():
        raise AgentrrError(readable.error or "the file is empty")
    reader = forced or _best_reader(readers, head)
    if reader is None:
        raise AgentrrError(readable.error or _why_unknown(head, readers))
    setup = reader.configure(head) if isinstance(reader, Configurable) else ReaderSetup(reader)
    if readable.origin:
        note = f"the lines are taken out of {', then '.join(readable.origin.names)}"
        setup = msgspec.structs.replace(setup, notes=(note, *setup.notes))
    page = page_in(readable.input_path) if b"{" in head[:64] or readable.origin else ExportPage()
    if readable.origin and readable.origin.is_partial:
        page = replace(page, is_partial=True)
    return DetectedInput(item, readable, setup, setup.reader.by_line(head), page)


def _is_binary(head: bytes, readers: Sequence[Reader], forced: Reader | None) -> bool:
    binary: list[Reader] = [reader for reader in readers if getattr(reader, "is_binary", False)]
    return forced in binary or head.startswith(_ZIP) or _best_reader(binary, head) is not None


def _best_reader(readers: Sequence[Reader], head: bytes) -> Reader | None:
    best, found = 0.0, None
    for reader in readers:
        with suppress(Exception):  # one reader's bug must not keep the others from a file
            if (score := reader.score(head)) > best:
                best, found = score, reader
        if best >= 1:
            break
    return found


def _why_unknown(head: bytes, readers: Sequence[Reader]) -> str:
    if head.startswith(_ZIP):
        return "a zip file under another name\nSave a workbook as CSV; name an archive *.zip."
    tried = textwrap.fill(f"Tried {_names(readers)}.", 78, break_on_hyphens=False)
    return f"no known format\n{tried}"


def _names(readers: Sequence[Reader]) -> str:
    return ", ".join(dict.fromkeys(reader.name for reader in readers))


def _group_linked(sources: Sequence[DetectedInput]) -> list[DetectedInput]:
    """Give files of one family that share an id, even by way of a third, one group."""
    parent: dict[tuple[str, str], tuple[str, str]] = {}

    def root(key: tuple[str, str]) -> tuple[str, str]:
        while (above := parent.setdefault(key, key)) != key:
            parent[key], key = parent[above], above
        return key

    ids = [[(source.reader.family, each) for each in source.setup.link_ids] for source in sources]
    for keys in ids:
        roots = sorted({root(key) for key in keys})
        parent.update((key, roots[0]) for key in roots)
    return [
        replace(source, group=root(keys[0])[1]) if keys else source
        for source, keys in zip(sources, ids, strict=True)
    ]


def byte_ranges(source: DetectedInput, step: int) -> Iterator[tuple[int, int]]:
    """Byte ranges of about `step` that end at line ends."""
    start, size = 0, source.readable.size
    with source.readable.path.open("rb", buffering=2**17) as file:  # a line is often a whole batch
        while source.by_line and size - start > step:
            file.seek(start + step)
            while (line := file.readline(MAX_RECORD // 16)) and not line.endswith(b"\n"):
                pass
            end = min(file.tell(), size)
            yield start, end
            start = end
    if start < size:
        yield start, size


def detect_all(
    executor: Executor,
    inputs: Sequence[Input],
    readers: Sequence[Reader],
    options: IngestOptions,
    scratch: Path,
    progress: Progress,
) -> tuple[list[DetectedInput], list[SkippedInput]]:
    def detect_among(among: Sequence[Reader]) -> tuple[list[DetectedInput], list[SkippedInput]]:
        tasks: list[Callable[[], DetectedInput | SkippedInput]] = [
            partial(
                detect, item, scratch / f"readable-{number}", among, forced, encoding, bool(mapped)
            )
            for number, item in enumerate(inputs)
        ]
        results = run_all(executor, tasks, "Opening", progress)
        sources = [result for result in results if isinstance(result, DetectedInput)]
        return sources, [result for result in results if isinstance(result, SkippedInput)]

    encoding = codec_name(options.encoding) if options.encoding else None
    mapped: list[Reader] = []
    if options.mapping is not None:
        mapped = [r.with_mapping(options.mapping) for r in readers if isinstance(r, Mappable)]
    forced = next((r for r in [*mapped, *readers] if r.name == options.format), None)
    if options.format and forced is None:
        names = _names([*mapped, *readers])
        raise AgentrrError(f"--format {options.format} is not known; the formats are {names}")
    if mapped and forced and forced not in mapped:
        raise AgentrrError(f"--map does not apply to --format {forced.name}")
    sources, skipped = detect_among([*mapped, *readers])
    if mapped and not any(source.reader.family == mapped[0].family for source in sources):
        # A mapping is never ignored: either it reads the files, or they say why it cannot.
        sources, skipped = detect_among(mapped)
    sources, skipped = _with_attachments(sources, skipped, scratch)
    if fatal := [item for item in skipped if item.input.named or not sources]:
        raise AgentrrError(_skip_message(fatal))
    return _group_linked(sources), skipped


def _with_attachments(
    sources: list[DetectedInput], skipped: list[SkippedInput], scratch: Path
) -> tuple[list[DetectedInput], list[SkippedInput]]:
    """Give a reader that is in use the files that it names as attachments, whatever they hold."""
    owners = {source.reader.name: source.reader for source in sources}.values()
    found: dict[Input, DetectedInput] = {}
    inputs = [s.input for s in sources] + [s.input for s in skipped if not s.input.skip_reason]
    for owner in owners:
        for item in inputs:
            if isinstance(owner, HasAttachments) and (key := owner.attachment_key(item.name)):
                with suppress(OSError, AgentrrError):  # `detect` has named the cause
                    file = decompress(item, scratch / f"attachment-{len(found)}")
                    found[item] = DetectedInput(
                        item, file, ReaderSetup(owner), False, ExportPage(), None, key
                    )
    if not found:
        return sources, skipped
    folder = scratch / "attachments"
    link_attachments({str(s.attachment_key): s.readable.path for s in found.values()}, folder)
    others = [replace(s, attachments=folder) for s in sources if s.input not in found]
    return [*others, *found.values()], [each for each in skipped if each.input not in found]


def _skip_message(skipped: list[SkippedInput]) -> str:
    """One line for each file, and the full advice of the file that has the most."""
    *others, advised = sorted(skipped, key=lambda item: item.reason.count("\n"))
    lines = [f"{item.input.label}: {item.summary}" for item in others[:LISTED]]
    if len(others) > LISTED:
        lines.append(f"and {len(others) - LISTED:,} more")
    return "\n".join([*lines, f"{advised.input.label}: {advised.reason}"])
