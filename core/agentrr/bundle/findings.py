"""Damage, as `verify` reports it. The codes are public, and are only ever added to."""

from typing import Literal

import msgspec

_FileCode = Literal["file_missing", "file_extra", "file_unreadable"]
_ChecksumCode = Literal["checksum_mismatch", "checksums_invalid"]
_FormatCode = Literal["manifest_invalid", "schema_mismatch", "statistics_mismatch", "format_newer"]
_RowCode = Literal["row_unexpected", "span_hash_mismatch", "run_hash_mismatch", "runs_absent"]
_ManifestCode = Literal["source_mismatch", "rejects_mismatch", "counts_mismatch", "reread_mismatch"]
_RootCode = Literal["root_mismatch", "root_unexpected", "seal_mismatch"]
_ContentCode = Literal[_FileCode, _ChecksumCode, _FormatCode, _RowCode, _ManifestCode, _RootCode]
SignerCode = Literal["signature_missing", "signature_invalid", "signer_unknown"]
TimeCode = Literal["timestamp_missing", "timestamp_invalid"]
Code = Literal[_ContentCode, SignerCode, TimeCode]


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
