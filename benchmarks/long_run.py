"""One long conversation, for the benchmarks of long runs."""

import json
import uuid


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
