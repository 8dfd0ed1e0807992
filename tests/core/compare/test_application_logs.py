"""Logs of applications that have no tracing, each with two runs and one known cause."""

from pathlib import Path

import pytest

from support.driver import FIXTURES
from support.reading import FORMATS, counts

OWN_KEYS = FIXTURES / "mapped" / "helpdesk.jsonl"
LOGS = [
    OWN_KEYS,
    FORMATS / "key-value" / "claims.log",
    *(FORMATS / "json-log" / f"{name}.jsonl" for name in ("state-held", "state-refused", "hashes")),
]


@pytest.mark.parametrize(
    ("a", "b", "label", "cause"),
    [
        ("c-1", "c-2", "tool:track", "tool_result"),
        ("state-held", "state-refused", "llm#2", "sampling"),
        ("before", "after", "tool:step-1", "tool_result"),
        ("t-14", "t-15", "tool:find_depot", "tool_result"),
    ],
)
def test_the_known_cause_is_found_with_the_starter_mapping(agentrr, a, b, label, cause):
    error = agentrr("ingest", OWN_KEYS, code=2).err
    starter = [line for line in error.splitlines() if line.startswith("    ")]
    Path("map.toml").write_text("\n".join(starter))
    assert counts(agentrr.json("ingest", *LOGS, "--map", "map.toml")) == (8, 10, 6, 0)
    answer = agentrr.json("bisect-divergence", a, b, code=1)
    assert (answer["first"]["step"], answer["first"]["cause"]) == (label, cause)
    if a != "before":  # its log has no outcome
        assert answer["decisive"]["step"] == label
