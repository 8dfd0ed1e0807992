"""The run that fixtures/capture/exports.py records in each producer's format."""

import json
from pathlib import Path

from support.reading import FORMATS, read

QUESTION, ANSWER = "Please book bike 12 for Friday.", "Bike 12 is booked: BK-7012."


def sample(name):
    text = (FORMATS / name).read_text()
    return list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)


def result_of(*documents):
    """What the readers make of these documents, one a line."""
    return read("\n".join(map(json.dumps, documents)).encode(), Path("export.jsonl"))


def run_of(*documents):
    result = result_of(*documents)
    assert result.rejects == []
    (run,) = result.runs
    return run


def labels(run):
    return [span.step for span in run.steps]


def assert_is_the_booking(run):
    assert (run.input, run.outcome, run.gaps) == (QUESTION, ANSWER, ())
    calls = [span for span in run.steps if span.kind in ("llm", "tool")]
    expected = ["llm#1", "tool:check_bike", "llm#2", "tool:book_bike", "llm#3"]
    assert [span.step for span in calls] == expected
    assert [(json.loads(span.input), json.loads(span.output)) for span in calls[1::2]] == [
        ({"bike": 12}, {"free": True, "rack": "north gate"}),
        ({"bike": 12}, {"booking": "BK-7012"}),
    ]
    roles = [m.role for m in calls[-1].history.messages() if m.role != "system"]
    assert roles == ["user", "assistant", "tool", "assistant", "tool"]
    assert calls[0].model and (calls[0].input_tokens, calls[0].output_tokens) == (40, 10)
