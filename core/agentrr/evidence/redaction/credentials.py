"""Remove credentials alone, as `record --http` does. Redaction's rules find them."""

from collections.abc import Iterator

from agentrr.evidence.redaction.detectors import SensitiveValue
from agentrr.evidence.redaction.key_names import looks_generated
from agentrr.evidence.redaction.pseudonyms import Pseudonyms
from agentrr.model.gaps import REDACTION_MARK

_SHORTEST = 8  # anything shorter could be ordinary text elsewhere


class _Remover(Pseudonyms):
    def __init__(self, found: set[str]) -> None:
        super().__init__(b"", ())
        self._found = found

    def _hits(self, text: str, depth: int) -> Iterator[SensitiveValue]:
        return (hit for hit in super()._hits(text, depth) if hit.kind == "key")

    def _pseudonym(self, kind: str, value: str) -> str:
        if kind != "key":
            return value
        if len(value) >= _SHORTEST and looks_generated(value):
            self._found.add(value)
        return REDACTION_MARK


def remove_credentials(text: str, found: set[str]) -> str:
    """Adds to `found` each credential that is distinct enough to be looked for in other text."""
    return _Remover(found).text(text)
