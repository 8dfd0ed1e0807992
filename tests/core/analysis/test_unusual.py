"""Triage finds a changed answer and an unusual amount, and leaves ordinary traffic alone."""

import math
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agentrr.analysis.calls import keep_calls
from agentrr.analysis.changes import changed_answers
from agentrr.analysis.outliers import count_far_above, outliers
from agentrr.analysis.periods import steady_periods
from agentrr.diff.options import CompareOptions
from agentrr.query.database import open_database
from agentrr.store.folder import StoreFolder
from agentrr.store.update import open_catalog
from support.traffic import START, ingest, run, tool

OLD, NEW = "Adults take 500 mg a day.", "Adults take 250 mg a day."


def day(agentrr, steps_of, count=60, apart=60, **options):
    runs = (run(f"r{n}", *steps_of(n), at=n * apart, **options) for n in range(count))
    ingest(agentrr, *runs)


def groups(agentrr, pattern, *options):
    failures = agentrr.json("triage", *options)["failures"]
    return {group["subject"]: group for group in failures if group["pattern"] == pattern}


def listed(agentrr, group):
    return [hit["name"] for hit in agentrr.json("triage", "--list", group["id"])["runs"]]


def names(numbers):
    return [f"r{n}" for n in numbers]


def test_a_changed_answer_is_found_through_noise(agentrr):
    chance = random.Random(1)

    def steps(n):
        dose, took = OLD if n < 40 else NEW, chance.randrange(900)
        rows = [
            {"text": dose, "score": chance.random() / 900},
            {"text": "Take with food.", "score": 0.1},
        ]
        chance.shuffle(rows)
        rolled_out = NEW if n >= 44 or n in (38, 40, 43) else OLD
        return [
            tool("formulary", {"rows": rows, "served_by": f"box-{chance.randrange(3)}"}, drug="x"),
            tool("leaflet", f"Read in {took} ms. {dose}"),
            tool("printed", repr({"note": "Mom's", "dose": dose, "ttl": took})),
            tool("search_guide", dose, query=f"dose, asked in way {chance.randrange(12)}"),
            tool("undone", NEW if 20 <= n < 30 else OLD),
            tool("canary", "See a doctor." if n in (7, 25, 51) else rolled_out),
        ]

    day(agentrr, steps)
    found = groups(agentrr, "changed_answer")
    assert {name: listed(agentrr, group) for name, group in found.items()} == {
        **dict.fromkeys(("formulary", "leaflet", "printed", "search_guide"), names(range(40, 60))),
        "undone": names(range(20, 30)),
        "canary": names(n for n in (38, 40, *range(43, 60)) if n != 51),
    }
    [change] = found["printed"]["changes"]
    assert change["fields"] == [{"path": "output.dose", "old": OLD, "new": NEW}]
    assert (change["since_ns"], change["until_ns"]) == ((START + 2400) * 10**9, None)
    assert found["undone"]["changes"][0]["until_ns"] == (START + 1800) * 10**9
    assert f"Before {OLD} After {NEW}" in agentrr("triage", "--fail-on", "any", code=1).words
    late = groups(agentrr, "changed_answer", "--where", "name = 'r59'")["printed"]
    assert (late["runs"], late["changes"]) == (1, [change])


def test_what_is_meant_to_change_is_no_changed_answer(agentrr):
    chance = random.Random(2)

    def steps(n):
        now = datetime.fromtimestamp(START + n * 1000, UTC)
        bed = n % 5
        return [
            tool("ward_funds", {"left": 9000 - 40 * n}),
            tool("free_beds", {"beds": 12 - n // 30}),
            tool("get_balance", {"value": 100 if n < 70 else 80}),
            tool("calendar", f"It is {now:%A}, {now:%Y-%m-%d}, {now:%H:%M}."),
            tool("rota", {"day": f"{now:%Y-%m-%d}", "host": "a" if n < 50 else "b"}),
            tool("flaky", NEW if chance.random() < 0.3 else OLD),
            tool("patient", {"state": "in" if n < 55 + 7 * bed else "out"}, bed=bed),
            tool("get_chart", OLD if n <= 60 else NEW, chart="P-7"),
            tool("update_chart", "saved", chart="P-7" if n == 60 else f"Q-{n}"),
            tool("search_wards", f"Ward {n // 50}", query=f"topic {n // 50} way {n % 3}"),
        ]

    day(agentrr, steps, count=100, apart=1000)
    assert agentrr.json("triage", "--fail-on", "any")["failed_runs"] == 0


def test_one_run_is_asked_about_with_less_evidence_and_for_results_too(agentrr):
    def steps(n):
        weight = {"kg": 60 + n if n != 12 else 72_000}
        return [tool("leaflet", OLD if n < 12 else NEW), tool("scale", weight, patient=n)]

    day(agentrr, steps, count=13)
    assert agentrr.json("triage")["failures"] == []
    ids = {row["name"]: row["id"] for row in agentrr.json("ls")["runs"]}
    with open_database(open_catalog(StoreFolder(Path(".agentrr")))) as database:
        keep_calls(database)
        [change] = changed_answers(database, CompareOptions(), ids["r12"])
        [far] = outliers(database, CompareOptions(), ids["r12"])
        assert not changed_answers(database, CompareOptions(), ids["r11"])
        assert not outliers(database, CompareOptions(), ids["r11"])
    assert (change.last_old.run_id, change.is_reported) == (ids["r11"], False)
    assert (far.side, far.field, far.low, far.high, far.group_id) == ("output", "kg", 60, 71, None)


def test_odd_text_in_names_and_values_is_kept(agentrr):
    odd = "o'\0\ud800{x}"

    def steps(n):
        payment = tool(f"pay_{odd}", "ok", amount=10**400 if n == 1 else 5000 if n == 2 else 5)
        payment["input"]["currency"] = "\u00e9"
        return [tool(odd, {odd: odd if n < 15 else [[]]}, q=odd), payment]

    day(agentrr, steps, count=20)
    change, amount = agentrr.json("triage")["failures"]
    assert (change["subject"], listed(agentrr, change)) == (odd, names(range(15, 20)))
    assert (len(change["changes"]), listed(agentrr, amount)) == (1, ["r2"])
    assert "5,000" in agentrr("triage").words


def test_the_settings_silence_a_change(agentrr):
    day(agentrr, lambda n: [tool("leaflet", {"edition": "a" if n < 15 else "b"})], count=20)
    assert groups(agentrr, "changed_answer")["leaflet"]["runs"] == 5
    with open("agentrr.toml", "w") as file:
        file.write('[compare]\nignore = ["edition"]\n')
    assert not groups(agentrr, "changed_answer")


def test_values_in_random_order_almost_never_form_two_periods():
    chance = random.Random(3)
    samples = (
        [chance.random() < share for _ in range(size)]
        for share in (0.02, 0.1, 0.3, 0.5)
        for size in (30, 100, 1000)
        for _ in range(50)
    )
    assert sum(len(steady_periods(values, 3)) > 1 for values in samples) <= 3


def test_an_amount_far_outside_its_range(agentrr):
    chance = random.Random(4)

    def steps(n):
        dose, is_yen = round(chance.uniform(20, 400), 1), n % 7 == 0
        price = {"total": 5000 + n, "currency": "JPY"} if is_yen else {"total": 30 + n}
        return [
            tool(
                "submit_order",
                "ok",
                dose=dose * 1000 if n % 20 == 3 else dose,
                ward_id=9 ** (n % 2),
            ),
            tool("create_label", "ok", item={"grams": f"{0.2 if n == 9 else 200 + n}"}),
            tool("send_bill", "ok", **price, invoice_number=10**9 if n == 5 else n + 1),
            tool("get_shelf", "ok", amount=10**6 if n == 5 else 5),
        ]

    day(agentrr, steps)
    found = groups(agentrr, "unusual_amount")
    assert {name: (group["detail"], listed(agentrr, group)) for name, group in found.items()} == {
        "submit_order": ("was called with dose far above its usual range", ["r3", "r23", "r43"]),
        "create_label": ("was called with grams far below its usual range", ["r9"]),
    }
    assert "0.2, where 59 other calls had 200 to 259" in agentrr("triage").words


@pytest.mark.parametrize(
    "draw",
    [
        lambda chance: chance.uniform(0.01, 500),
        lambda chance: chance.lognormvariate(4, 1),
        lambda chance: chance.lognormvariate(4, 2),
        lambda chance: chance.paretovariate(1.2),
        lambda chance: chance.choice([10, 10, 10, 25, 120]),
    ],
)
def test_a_long_tail_is_seldom_taken_for_outliers(draw):
    chance, alarms = random.Random(5), 0
    for size in (30, 100, 1000) * 50:
        logs = sorted(math.log(draw(chance)) for _ in range(size))
        alarms += bool(count_far_above(logs) or count_far_above([-x for x in reversed(logs)]))
    assert alarms <= 2


@pytest.mark.parametrize("wrong", [1, 10, 100])
def test_cents_are_found_even_if_a_third_of_the_calls_have_them(wrong):
    chance = random.Random(6)
    amounts = [chance.uniform(15, 180) * (100 if n < wrong else 1) for n in range(300)]
    assert count_far_above(sorted(map(math.log, amounts))) == wrong


def test_success_ranks_groups_by_how_their_runs_fare(agentrr):
    def one(n):
        steps = [tool("pager", error="busy")] * (n % 2) + [tool("lab", error="down")] * (n < 10)
        steps += [tool("fax", error="jam")] * (n == 20)
        verdict = {} if n == 99 else {"cured": n >= 9 and n != 20}
        return run(f"r{n}", *steps, **verdict)

    ingest(agentrr, *map(one, range(100)))
    assert list(groups(agentrr, "tool_error")) == ["pager", "lab", "fax"]
    found = groups(agentrr, "tool_error", "--success", "cured")
    assert list(found) == ["lab", "fax", "pager"]
    rates = found["lab"]["failing"]
    counts = [(rates[side]["count"], rates[side]["total"]) for side in ("group", "others")]
    assert (counts, rates["excess"]) == ([(9, 10), (1, 89)], pytest.approx(0.9 - 1 / 89))
    words = agentrr("triage", "--success", "cured").words
    assert "10 of 99 runs (10.1%) failed, and 1 have no value" in words
    assert "9 of 10 runs (90%), against 1.1% of the others; p < 0.0001" in words
    assert "--success nothing" in agentrr("triage", "--success", "nothing", code=2).err
    assert "--success: " in agentrr("triage", "--success", "nothing = 1", code=2).err
    assert "NULL for every run" in agentrr("triage", "--success", "NULL = 1", code=2).err
