"""Damage, as `verify` reports it. The codes are public, and are only ever added to."""

from typing import Literal, TypeAlias

import msgspec

Code: TypeAlias = Literal[
    "file_missing",
    "file_extra",
    "file_unreadable",
    "checksum_mismatch",
    "checksums_invalid",
    "manifest_invalid",
    "schema_mismatch",
    "statistics_mismatch",
    "row_unexpected",
    "span_hash_mismatch",
    "run_hash_mismatch",
    "source_mismatch",
    "rejects_mismatch",
    "counts_mismatch",
    "root_mismatch",
    "root_unexpected",
    "format_newer",
    "runs_absent",
    "seal_mismatch",
    "signature_missing",
    "signature_invalid",
    "signer_unknown",
    "timestamp_missing",
    "timestamp_invalid",
]


class VerifyFinding(msgspec.Struct, frozen=True):
    code: Code
    message: str
    file: str | None = None
    run: str | None = None
    span: str | None = None

    def __str__(self) -> str:
        place = [self.file, self.run and f"run {self.run}", self.span and f"span {self.span}"]
        where = ", ".join(filter(None, place))
        return f"{where}: {self.message}" if where else self.message


class Damage(Exception):
    """A finding that stops the reading of a file."""

    def __init__(self, finding: VerifyFinding) -> None:
        super().__init__(finding)
        self.finding = finding
