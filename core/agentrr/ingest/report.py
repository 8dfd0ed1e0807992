"""What an ingest tells its user."""

import msgspec

LISTED = 20  # runs, rejected records or files that a report names


class ColumnOrigin(msgspec.Struct):
    """Which fields of a source filled a column."""

    kind: str  # of span, or "run"
    column: str
    fields: list[str]  # none if the value is computed, or its field could not be established


class SourceRead(msgspec.Struct):
    path: str
    format: str
    size: int
    notes: tuple[str, ...] = ()  # what its reader assumed
    columns: list[ColumnOrigin] | None = None  # in a dry run: the first files, one of each format
    encoding: str | msgspec.UnsetType = msgspec.UNSET  # absent for UTF-8 and binary files
    unread: list[str] = []  # the fields whose content is in no step


class Skipped(msgspec.Struct):
    path: str
    reason: str


class RejectedRecord(msgspec.Struct):
    path: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}"


class CredentialFound(msgspec.Struct):
    path: str
    line: int  # of the first
    kind: str
    count: int


class NewRun(msgspec.Struct):
    id: str
    name: str | None
    trace_id: str


class IngestReport(msgspec.Struct, kw_only=True):
    bundle: str = ""
    root: str
    created: bool = True  # false if this very bundle was there already
    runs: int
    spans: int
    llm_calls: int
    tool_calls: int
    rejected: int
    sources: list[SourceRead]
    skipped: list[Skipped]
    first_rejected: list[RejectedRecord]
    first_runs: list[NewRun]
    gaps: dict[str, int]
    credentials: list[CredentialFound]
    ungrouped: int = 0  # runs that `--run-by` left as they were

    def encoding_notes(self) -> list[str]:
        """A sentence for each file that was not read as UTF-8."""
        return [f"{s.path} is read as {s.encoding}" for s in self.sources if s.encoding]
