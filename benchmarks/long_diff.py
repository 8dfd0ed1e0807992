"""diff of two long, similar runs, whole process, at several lengths."""

import json
import tempfile
import uuid
from functools import partial
from pathlib import Path

from measure import AGENTRR, compile_sources, medians, run

LENGTHS = [1250, 2500, 5000, 10_000]


def transcript(path, steps, changed):
    """A model call and a tool call each turn, with the whole history implied."""
    messages = [
        {"role": "system", "content": "Audit the ledger."},
        {"role": "user", "content": "Go."},
    ]
    for turn in range(steps // 2):
        call_id = f"call_{uuid.uuid4().hex}"
        function = {"name": f"read_{turn % 7}", "arguments": json.dumps({"page": turn})}
        balance = 3 * turn + (changed and turn == steps // 3)
        page = {
            "balance": balance,
            "request_id": str(uuid.uuid4()),
            "note": f"Page {turn} is in order.",
        }
        messages += [
            {
                "role": "assistant",
                "content": "Next.",
                "tool_calls": [{"id": call_id, "function": function}],
            },
            {"role": "tool", "tool_call_id": call_id, "content": json.dumps(page)},
        ]
    messages.append({"role": "assistant", "content": "unbalanced" if changed else "balanced"})
    path.write_text(json.dumps({"messages": messages}))
    return path


compile_sources()
with tempfile.TemporaryDirectory() as scratch:
    cases = {}
    for length in LENGTHS:
        store = ["--store", Path(scratch, f"store-{length}")]
        files = [transcript(Path(scratch, f"{name}.json"), length, name == "b") for name in "ab"]
        run([*AGENTRR, "ingest", *files, *store])
        cases[str(length)] = partial(run, [*AGENTRR, "diff", "a", "b", *store], codes=(1,))
    costs = medians(5, **cases)
    for length, cost in costs.items():
        ratio = cost.seconds / costs["5000"].seconds
        print(f"{length:>6} steps {cost.seconds:6.2f} s  {ratio:.2f} of 5,000")
