"""Tell a file's envelope from its first entries."""

from collections.abc import Iterable

from agentrr.ingest.envelope import Envelope
from agentrr.model.paths import Pattern
from agentrr_formats.parsing.envelopes import entries, prefixes


def find_envelope(head: bytes, guess: bool, mapped: Iterable[Pattern] = ()) -> Envelope | None:
    """None as well if a mapping's paths lead through the envelope, and so expect it to be there."""
    prefixed = None if guess else prefixes.envelope_of(head)
    return prefixed or entries.envelope_of(head, guess, list(mapped))
