"""The drift command: agreement, pass^k, the tree, variants and the gate."""

import random
import shlex
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy import stats

from support.traffic import START, ingest, many, run, tool

LOOK, PAY, ASK = (tool(name, "ok") for name in ("look", "pay", "ask"))
VARIANTS = ("--baseline", "attributes->>'v' = 'old'", "--candidate", "attributes->>'v' = 'new'")


@pytest.fixture
def repeated_tasks(agentrr):
    ingest(
        agentrr,
        many(4, "steady", LOOK, PAY, task="A", ok=True, team="x"),
        many(3, "mostly", LOOK, PAY, task="B", ok=1.0, team="x"),
        run("odd", LOOK, ASK, task="B", outcome="decline", ok=0.0, team="x"),
        many(2, "doomed", LOOK, task="C", outcome="decline", ok=False, team="y"),
        run("alone", task="D"),
    )
    return agentrr


def test_agreement_within_tasks(repeated_tasks):
    found = repeated_tasks.json("drift")
    assert (found["runs"], found["tasks"], found["decision_fields"]) == (11, 4, ["decision"])
    for agreed in (found["decision"], found["path"]):
        assert (agreed["runs"]["count"], agreed["runs"]["total"]) == (9, 10)
        assert (agreed["unanimous_tasks"], agreed["tasks"]) == (2, 3)
        assert (agreed["agreeing_pairs"], agreed["pairs"]) == (10, 13)
    assert found["single_run_tasks"] == 1
    by_team = repeated_tasks.json("drift", "--by", "team")
    assert (by_team["tasks"], by_team["runs_without_task"]) == (2, 1)
    assert "--by tean: no run has" in repeated_tasks("drift", "--by", "tean", code=2).err
    assert "too few runs" in repeated_tasks("drift", "--by", "run_id", code=2).err


def test_pass_k_and_the_tasks_that_fail(repeated_tasks):
    found = repeated_tasks.json("drift", "--success", "ok")
    success = found["success"]
    assert [(own["value"], own["tasks"]) for own in success["pass_k"]] == [
        (pytest.approx(1.75 / 3), 3),
        (pytest.approx(1.5 / 3), 3),
        (pytest.approx(1.25 / 2), 2),
        (pytest.approx(1 / 2), 2),
    ]
    assert [success[k] for k in ("always_pass", "sometimes_fail", "always_fail", "unknown")] == [
        1
    ] * 4
    assert [(t["task"], t["passed"], t["failed"]) for t in found["unsteady_tasks"]] == [
        ("C", 0, 2),
        ("B", 3, 1),
    ]
    result = repeated_tasks("drift", "--success", "outcome->>'decision' = 'approve'")
    assert "Always fail (1 task) C 2 of 2 failed" in result.words
    assert "Sometimes fail (1 task) B 1 of 4 failed" in result.words
    _, command, *pair = shlex.split(result.out.split("Next: ")[1])
    names = [repeated_tasks.json("show", run_id)["name"] for run_id in pair]
    assert (command, names[0][:6], names[1]) == ("bisect-divergence", "mostly", "odd")


def test_the_tree_shows_where_runs_of_one_task_part(repeated_tasks):
    out = repeated_tasks("drift").out
    assert out[out.index("Paths taken") : out.index("\nNext")].splitlines()[1:] == [
        "  11  (start)  [approve (8), decline (3)]",
        "  10  ├─ look  [approve (7), decline (3)]  runs of 1 task part here",
        "   7  │  ├─ pay  [approve (7)]",
        "   2  │  ├─ (end)  [decline (2)]",
        "   1  │  └─ ask  [decline (1)]",
        "   1  └─ (end)  [approve (1)]",
    ]


def test_a_large_tree_accounts_for_every_run_within_80_columns(agentrr):
    def steps(n):
        return [tool(f"a_rather_long_tool_name_{n % d}", "ok") for d in (2, 3, 7, 11)]

    ingest(agentrr, *(run(f"r{n}", *steps(n), task=f"t{n % 9}") for n in range(90)))
    pending = [agentrr.json("drift")["tree"]]
    assert pending[0]["runs"] == 90
    for node in pending:
        pending += node["children"]
        if node["children"] or node["other_runs"]:
            assert node["runs"] == node["other_runs"] + sum(c["runs"] for c in node["children"])
    assert 5 < len(pending) < 20
    assert max(map(len, agentrr("drift").out.splitlines())) <= 80


def test_calls_side_by_side_are_one_path_in_any_order(agentrr):
    def at(step, start):
        return step | {"time": START + start, "end": START + start + 5}

    ingest(
        agentrr,
        run("a", at(LOOK, 1), at(ASK, 2), at(PAY, 10)),
        run("b", at(ASK, 1), at(LOOK, 2), at(PAY, 10)),
    )
    assert agentrr.json("drift")["tree"]["steps"] == ["ask + look", "pay"]


def test_the_decision_is_what_diff_takes_it_to_be(agentrr):
    def refund(name, amount, reason, tier):
        outcome = {"decision": "refund", "reason": reason, "tier": tier}
        return run(name, tool("refund", "ok", amount=amount), outcome=outcome, grade=tier)

    ingest(
        agentrr, refund("a", 5, "Late", 1), refund("b", 5.0, "Lost", 1), refund("c", 9, "Late", 2)
    )

    def decisions(*words):
        return {d["decision"]: d["runs"] for d in agentrr.json("drift", *words)["decisions"]}

    assert decisions() == {"decision=refund, tier=1": 2, "decision=refund, tier=2": 1}
    assert decisions("--decision", "tool:refund.input.amount") == {"5": 2, "9": 1}
    assert decisions("--decision", "attributes.grade") == {"1": 2, "2": 1}
    assert decisions("--decision", "llm#1.output") == {"Looking.": 3}
    assert "none of the runs has it" in agentrr("drift", "--decision", "decison", code=2).err
    Path("agentrr.toml").write_text('[compare]\ndecision = "decision"')
    assert decisions() == {"refund": 3}
    assert "as agentrr.toml says" in agentrr("drift").words
    assert decisions("--decision", "tier") == {"1": 2, "2": 1}


def test_prose_answers_are_not_said_to_agree(agentrr):
    answers = ({"reason": f"It all looks quite {word} to me."} for word in ("fine", "bad"))
    ingest(agentrr, *(many(20, f"r{n}", LOOK, outcome=prose) for n, prose in enumerate(answers)))
    found = agentrr.json("drift", "--max-divergence", "0.1", code=2)
    assert (found["decision"], found["runs_without_decision"]) == (None, 40)
    agentrr("drift", "--max-divergence", "0.1", "--gate-on", "path")


@pytest.mark.parametrize(
    ("same", "other", "words", "verdict", "code"),
    [
        (58, 2, ["0.05"], "passed", 0),
        (57, 3, ["5%"], "passed", 0),
        (56, 4, ["0.05"], "failed", 1),
        (5, 0, ["0.05"], "too_few_runs", 2),
        (9, 1, ["0.05"], "too_few_runs", 2),
        (6, 4, ["0.05"], "failed", 1),
        (5, 0, ["0.05", "--min-runs", "5"], "passed", 0),
        (30, 0, ["0"], "passed", 0),
        (3, 1, ["0"], "failed", 1),
    ],
)
def test_the_gate(agentrr, same, other, words, verdict, code):
    ingest(agentrr, many(same, "a"), many(other, "b", outcome="decline"))
    gate = agentrr.json("drift", "--max-divergence", *words, code=code)["gate"]
    assert (gate["verdict"], gate["divergence"]) == (verdict, other / (same + other))


def variant(name, approved, declined, seconds=1, tasks=False):
    def one(n):
        lines = run(
            f"{name}-{n}",
            LOOK | {"time": START, "end": START + seconds},
            outcome="approve" if n < approved else "decline",
            task=f"{name} {n}" if tasks else "Decide",
            v=name,
        )
        lines[0]["usage"] = {"input_tokens": 100 * seconds, "output_tokens": 7}
        return lines

    return [line for n in range(approved + declined) for line in one(n)]


@pytest.mark.parametrize("tasks", [False, True])
def test_a_canary_that_decides_otherwise(agentrr, tasks):
    ingest(agentrr, variant("old", 90, 10, 1, tasks), variant("new", 42, 18, 2, tasks))
    found = agentrr.json("drift", *VARIANTS, "--max-divergence", "0.1", code=1)["comparison"]
    shift, expected = found["decision"], stats.chi2_contingency([[90, 10], [42, 18]])
    assert shift["test"]["p_value"] == pytest.approx(expected.pvalue)
    assert (shift["divergence"], shift["shared_tasks"]) == (pytest.approx(0.2), int(not tasks))
    assert (found["candidate"]["latency_p50_ms"], found["path"]["divergence"]) == (2000, 0)
    words = agentrr("drift", *VARIANTS, "--max-divergence", "0.25").words
    assert "decline 10 (10%) 18 (30%)" in words and "Input tokens a run 100 200 +100.0%" in words


def test_flips_that_cancel_out_still_diverge(agentrr):
    ingest(
        agentrr,
        *(
            run(f"{v}-{n}", task=f"t{n}", outcome="ab"[(n + (v == "new")) % 2], v=v)
            for n in range(30)
            for v in ("old", "new")
        ),
    )
    shift = agentrr.json("drift", *VARIANTS, "--max-divergence", "0.1", code=1)["comparison"]
    assert (shift["decision"]["divergence"], shift["decision"]["test"]["p_value"]) == (1, 1)


@pytest.mark.parametrize(
    ("slips", "low", "high", "code"), [(0.15, 0, 0.05, 0), (0.5, 0.25, 0.45, 1)]
)
def test_the_agents_own_randomness_is_not_divergence(agentrr, slips, low, high, code):
    chance = random.Random(1)
    ingest(
        agentrr,
        *(
            run(f"{v}-{n}", task=f"t{n // 2}", outcome="ab"[chance.random() < rate], v=v)
            for n in range(300)
            for v, rate in (("old", 0.15), ("new", slips))
        ),
    )
    gate = agentrr.json("drift", *VARIANTS, "--max-divergence", "0.1", code=code)["gate"]
    assert low <= gate["divergence"] <= high


def test_values_that_each_occur_once_are_no_shift(agentrr):
    sides = [(n, v) for n in range(30) for v in ("old", "new")]
    ingest(agentrr, *(run(f"{v}{n}", tool(f"{v}{n}", "ok"), v=v) for n, v in sides))
    assert agentrr.json("drift", *VARIANTS)["comparison"]["path"]["divergence"] == 0


@pytest.mark.parametrize("task", ["{side} {n}", "Decide"])
def test_a_flip_that_hides_among_amounts_earns_no_pass(agentrr, task):
    def side(name, decision):
        for n in range(100):
            outcome = {"decision": decision, "amount": n}
            yield from run(f"{name}-{n}", outcome=outcome, task=task.format(side=name, n=n), v=name)

    ingest(agentrr, list(side("old", "approve")), list(side("new", "decline")))
    gated = "drift", *VARIANTS, "--max-divergence", "0.05"
    gate = agentrr.json(*gated, code=2)["gate"]
    assert (gate["verdict"], gate["too_rare"]) == ("too_few_runs", 1)
    assert "100% of the candidate's runs have a decision too rare" in agentrr(*gated, code=2).words
    assert agentrr.json(*gated, "--decision", "decision", code=1)["gate"]["divergence"] == 1


@pytest.mark.parametrize(("outcome", "share", "code"), [("approve", 0, 0), ("decline", 0.5, 2)])
def test_runs_on_new_tasks_are_not_overlooked(agentrr, outcome, share, code):
    others = many(100, "other", outcome=outcome, task="Another", v="new")
    ingest(agentrr, variant("old", 100, 0), variant("new", 100, 0), others)
    gate = agentrr.json("drift", *VARIANTS, "--max-divergence", "0.05", code=code)["gate"]
    assert (gate["divergence"], gate["on_other_tasks"]) == (0, share)


def test_a_small_canary_gets_the_exact_test_and_no_pass(agentrr):
    ingest(agentrr, variant("old", 70, 1), variant("new", 4, 0))
    result = agentrr("drift", *VARIANTS, "--max-divergence", "0.05", code=2)
    assert "exact test" in result.words and "4 of the 59 needed on each side" in result.words
    assert "one side only" in agentrr("drift", *VARIANTS[:3], "true", code=2).err
    assert "--candidate: no run matches" in agentrr("drift", *VARIANTS[:3], "false", code=2).err
    assert "go together" in agentrr("drift", *VARIANTS[:2], code=2).err
    assert "from 0 to 1" in agentrr("drift", "--max-divergence", "5", code=2).err


def test_runs_that_never_decide_do_not_earn_a_pass(agentrr):
    crashed = many(20, "crashed", outcome=None, v="new")
    ingest(agentrr, variant("old", 40, 0), variant("new", 40, 0), crashed)
    result = agentrr("drift", *VARIANTS, "--max-divergence", "0.1", code=2)
    assert "33.3% more of the candidate's runs recorded no decision" in result.err
    assert "20% of the runs recorded no" in agentrr("drift", "--max-divergence", "0.1", code=2).err


def test_prometheus(agentrr):
    ingest(agentrr, variant("old", 9, 1), variant("new", 1, 9, 2))

    def samples(*words, code):
        text = agentrr("drift", *words, "--format", "prometheus", code=code).out
        return {
            (sample.name.removeprefix("agentrr_drift_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    canary = samples(*VARIANTS, "--max-divergence", "0.05", code=1)
    assert (canary["gate", "failed"], canary["gate", "passed"]) == (1, 0)
    assert canary["divergence_ratio", "decision"] == 0.8
    assert canary["latency_median_seconds", "candidate"] == 2
    assert canary["p_value", "decision"] == pytest.approx(
        stats.chi2_contingency([[9, 1], [1, 9]]).pvalue
    )
    whole = samples("--success", "outcome->>'decision' = 'approve'", code=0)
    assert (whole[("runs",)], whole["pass_k_ratio", "1"]) == (20, 0.5)
