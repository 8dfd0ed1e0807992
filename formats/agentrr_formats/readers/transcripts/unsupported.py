"""Formats that are recognised only so that they can be refused by name, and not half read."""

import re

from agentrr.model.run import Json
from agentrr_formats.parsing.framing import samples
from agentrr_formats.parsing.json_values import member, objects

# A zip's first member is named at byte 30.
_INSPECT_ARCHIVE = re.compile(
    rb"PK\x03\x04.{26}(_journal/|header\.json|summaries\.json|samples/[^/]*_epoch_)", re.DOTALL
)
_INSPECT = "an Inspect AI log"


def unsupported_format(head: bytes) -> str | None:
    if _INSPECT_ARCHIVE.match(head):
        return _INSPECT
    return next(filter(None, map(_name, objects(samples(head)))), None)


def _name(value: dict[str, Json]) -> str | None:
    if str(value.get("schema_version")).startswith("ATIF"):
        return "an ATIF trajectory"
    if "task" in member(value, "eval") or {"epoch", "target", "messages"} <= value.keys():
        return _INSPECT
    steps = objects(value.get("trajectory"))
    if (steps and {"action", "observation"} <= steps[0].keys()) or (
        {"environment", "trajectory", "history"} <= value.keys()
    ):
        return "a SWE-agent trajectory"
    return None
