import json

import pytest

from agentrr_cli.render.payload import unfolded


@pytest.mark.parametrize("text", ['{"a": 1}', "prose\nin two lines", '{"cut": "' + "x" * 90, "[]"])
def test_short_json_and_other_text_stay_as_they_are(text):
    assert unfolded(text) == text


def test_a_field_a_line_with_types_and_lines_kept_apart():
    value = {
        "amount": 72000,
        "zip": "72000",
        "script": "paid: true\nexit",
        "flights": [{"number": "HAT131", "date": "2024-05-24"}, [1, 2]],
    }
    assert unfolded(json.dumps(value)).splitlines() == [
        "amount: 72000",
        'zip: "72000"',
        "script: |",
        "  paid: true",
        "  exit",
        "flights:",
        "  - number: HAT131",
        "    date: 2024-05-24",
        "  - [1,2]",
    ]
