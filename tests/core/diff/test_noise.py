import json
from pathlib import Path

import pytest

from support.traces import assistant, llm, log, outcome, tool, user

MONDAY, TUESDAY = "2026-03-02T10:00:00Z", "2026-03-03T10:00:00Z"
UUIDS = "0b1f6c52-7a3e-4d19-9c55-2f8e1d7a4b60", "9d4e2a71-3c8b-4f05-a6d2-71c9e0b3f5a8"


def results(a, b):
    return log("a", tool("t", {}, a, time=MONDAY)), log("b", tool("t", {}, b, time=TUESDAY))


def changes(agentrr, *words):
    found = agentrr.json("diff", *words, code=None)
    return [(c["path"], c["a"], c["b"]) for step in found["steps"] for c in step["changes"]]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"account": UUIDS[0]}, {"account": UUIDS[1]}),
        ({"id": UUIDS[0]}, {"id": UUIDS[1]}),
        ({"due": "2026-03-02"}, {"due": "2026-03-03"}),
        ({"due": "2026-04-02T10:00:00Z"}, {"due": "2026-04-03T10:00:00Z"}),
        ({"due": MONDAY}, {"due": "2026-05-01T10:00:00Z"}),
        ({"n": 2**64}, {"n": 2**64 + 1}),
        ({"cost": 120}, {"cost": 480}),
        ({"created": True}, {"created": False}),
        ({"v": 1}, {"v": True}),
        ({"v": "720"}, {"v": 720}),
        ({"v": None}, {}),
        ({"ranked": [1, 2]}, {"ranked": [2, 1]}),
        (f"Account {UUIDS[0]} is open", f"Account {UUIDS[1]} is open"),
        ("Account created: 2019-03-14", "Account created: 2021-03-14"),
        ("720", 720),
    ],
)
def test_no_real_change_is_masked(agentrr, a, b):
    assert (
        agentrr.json("bisect-divergence", *results(a, b), code=1)["first"]["cause"] == "tool_result"
    )


@pytest.mark.parametrize(
    "spell",
    [
        lambda value: value,
        lambda value: {"body": json.dumps(value)},
        repr,
        lambda value: "Report({})".format(", ".join(f"{k}={v!r}" for k, v in value.items())),
        lambda value: f"The bureau said {value!r}, which is all.",
        lambda value: " ".join(f"{k}={v}" for k, v in value.items()),
        lambda value: "\n".join(f"{k}: {v}" for k, v in value.items()),
    ],
    ids=["json", "json in a string", "repr", "dataclass", "in prose", "key=value", "lines"],
)
def test_fields_are_found_and_noise_is_masked_in_any_spelling(agentrr, spell):
    def report(score, day):
        return spell(
            {
                "score": score,
                "request_id": UUIDS[day],
                "as_of": (MONDAY, TUESDAY)[day],
                "latency_ms": day,
            }
        )

    assert (
        sum(agentrr.json("diff", *results(report(720, 0), report(720, 1)))["masked"].values()) == 3
    )
    [(path, a, b)] = changes(agentrr, *results(report(720, 0), report(580, 1)))
    assert path.endswith(".score") and (a, b) == (720, 580)


def test_a_fresh_id_stays_noise_where_it_is_repeated_but_a_choice_of_id_does_not(agentrr):
    for name, fresh in zip("ab", UUIDS, strict=True):
        log(
            name,
            tool("open", {}, {"request_id": fresh}),
            tool("note", {"text": f"See {fresh}"}, "ok"),
        )
    agentrr("diff", "a.jsonl", "b.jsonl")
    inbox = tool("inbox", {}, [{"message_id": id_} for id_ in UUIDS])
    for name, chosen in zip("ab", UUIDS, strict=True):
        log(name, inbox, tool("delete", {"message_id": chosen}, "ok"))
    assert changes(agentrr, "a.jsonl", "b.jsonl") == [("input.message_id", *UUIDS)]


def test_key_order_counts_only_at_exact(agentrr):
    runs = results({"x": 1, "y": 2}, {"y": 2, "x": 1})
    agentrr("diff", *runs)
    assert "reordered" in agentrr("diff", *runs, "--level", "exact", code=1).out


@pytest.mark.parametrize(
    "path", ["etag", "*.etag", "rows[*].etag", "tool:t.output.rows", "tool:t#*.output.rows.*.etag"]
)
def test_ignore(agentrr, path):
    runs = results({"rows": [{"etag": "x", "n": 1}]}, {"rows": [{"etag": "y", "n": 1}]})
    assert agentrr.json("diff", *runs, "--ignore", path)["masked"] == {path: 1}
    agentrr("diff", *runs, "--ignore", "tool:other.output", code=1)


def test_noise_is_learned_field_by_field_and_word_by_word(agentrr):
    def run(name, nonce, score=720, rule="Be fair."):
        asked = [
            {"role": "system", "content": f"You decide loans. Ticket {nonce} is yours. {rule}"},
            user("Go"),
        ]
        return log(
            name, llm(asked, assistant("Fine")), tool("t", {}, {"shard": nonce, "score": score})
        )

    learn = ["--noise-from", run("one", "kx"), run("two", "qz")]
    agentrr("diff", "one.jsonl", run("same", "mm"), code=1)
    agentrr("diff", "one.jsonl", "same.jsonl", *learn)
    assert changes(agentrr, "one.jsonl", run("low", "pp", 580), *learn) == [
        ("output.score", 720, 580)
    ]
    assert (
        "{+harsh+}"
        in agentrr("diff", "one.jsonl", run("harsh", "pp", rule="Be harsh."), *learn, code=1).out
    )


def test_noise_is_not_learned_from_runs_that_decided_differently(agentrr):
    runs = log("a", outcome("approve")), log("b", outcome("decline"))
    assert "decided differently" in agentrr("diff", *runs, "--noise-from", *runs, code=2).err


def test_settings_come_from_the_file_and_are_named(agentrr):
    runs = results({"etag": "x"}, {"etag": "y"})
    Path("agentrr.toml").write_text('[compare]\nignore = ["etag"]\n')
    assert "agentrr.toml set ignore etag" in agentrr("diff", *runs).words
    Path("agentrr.toml").write_text('[compare]\nignores = ["etag"]\n')
    assert "compare.ignores: not a known setting" in agentrr("diff", *runs, code=2).err
