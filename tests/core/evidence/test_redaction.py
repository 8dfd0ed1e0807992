import json
import runpy
import shutil
import stat
from pathlib import Path

import pytest

from agentrr.evidence.redaction.pseudonyms import Pseudonyms
from support.driver import ROOT, write_lines
from support.signed_bundles import EACH_STACK, everything_in, loan
from support.stacks import trace

KEY = "sk-proj-" + "Zq7" * 12
SECRETS = [KEY, "mireille.okafor", "4111 1111 1111 1111", "5555555555554444", "ACCT-99321"]
NOTE = f"key {KEY}\nmireille.okafor@example.org pays by 4111 1111 1111 1111 from ACCT-99321"


def planted(run_id, score):
    """The secrets in every field of a step log, and in JSON within JSON."""
    steps = loan("case", score, NOTE)
    quoted = json.dumps({"note": json.dumps({"card": 5555555555554444, NOTE: [NOTE]})})
    words = ("name", "agent", "call_id", "id", "parent", "error", "session_id", "input_hash")
    tool = dict.fromkeys(words, NOTE) | {"kind": "tool", "input": quoted, "output": quoted[:-9]}
    model = dict.fromkeys(("model", "provider", "region", "fingerprint", "response_id"), NOTE) | {
        "kind": "llm",
        "params": {NOTE: NOTE},
        "tools": [{"name": "t", "description": NOTE}],
        "input": [{"role": NOTE, "content": "hello"}],
        "output": {"role": "assistant", "content": KEY},
        "logprobs": [{"token": KEY[:20], "logprob": -1}, {"token": KEY[20:], "logprob": -1}],
        "attributes": {"user.email": "mireille.okafor@example.org", "deep": {"x": [quoted]}},
    }
    return [step | {"run_id": run_id} for step in (tool, model, *steps)]


def test_a_planted_secret_is_nowhere_in_a_redacted_bundle(agentrr):
    log = write_lines("mireille.okafor@example.org.jsonl", [*planted("ACCT-99321", 700), KEY])
    original = agentrr.json("ingest", log, "--name", "mireille.okafor@example.org")
    agentrr("export", original["bundle"], "-o", "whole.zip")
    assert all(secret.encode() in everything_in("whole.zip") for secret in SECRETS)
    redact = "export", original["bundle"], "--redact-pattern", r"ACCT-\d+"
    agentrr(*redact, "-o", "redacted.zip")
    content = everything_in("redacted.zip") + agentrr(*redact, "--format", "jsonl").out.encode()
    key = Path("config/agentrr/redact.key")
    unwanted = [*SECRETS, KEY[20:], "ACCT-", key.read_text().strip()]
    assert [secret for secret in unwanted if secret.encode() in content] == []
    assert b"You decide loans." in content
    assert stat.S_IMODE(key.stat().st_mode) == 0o600

    [bundle] = agentrr.json("verify", "redacted.zip")["bundles"]
    assert (bundle["derivation"], bundle["derived_from"]) == ("redacted", original["root"])
    assert bundle["root"] != original["root"]
    assert agentrr.json("ls", "--store", "redacted.zip")["runs"][0]["origin"] == "redacted"


def test_diff_still_works_across_two_redacted_exports(agentrr):
    for name, score in (("good", 720), ("bad", 580)):
        agentrr("ingest", write_lines(f"{name}.jsonl", loan("case", score, NOTE)))
        agentrr("export", name, "--redact", "-o", f"{name}.zip")
    found = agentrr.json("bisect-divergence", "good.zip", "bad.zip", code=1)
    assert (found["first"]["step"], found["first"]["cause"]) == ("tool:credit_score", "tool_result")
    agentrr("export", "good", "--redact-key", "another.key", "-o", "other.zip")
    found = agentrr.json("bisect-divergence", "good.zip", "other.zip", code=1)
    assert found["first"]["cause"] == "input"


def test_the_value_at_a_path_goes_wherever_it_is_repeated(agentrr):
    person = {"name": "Zoë Quenneville", "age": 47, "phones": ["+1 555 0100"], "ok": True}
    answer = 'ZOË QUENNEVILLE, \\nZo\\u00eb Quenneville (+1 555 0100) is one of 47; "ok"'
    steps = [
        {"kind": "tool", "name": "lookup", "input": {}, "output": {"person": person, "rank": 47}},
        {
            "kind": "llm",
            "input": [{"role": "tool", "content": json.dumps(person)}],
            "output": answer,
        },
    ]
    agentrr("ingest", write_lines("r.jsonl", [step | {"run_id": "r"} for step in steps]))
    log = agentrr("export", "r", "--format", "jsonl", "--redact-path", "person").out
    tool, model = map(json.loads, log.splitlines()[:2])
    assert "quenneville" not in log.lower() and "555 0100" not in log
    assert tool["output"]["rank"] == 47 and tool["output"]["person"]["age"].startswith("<value:")
    assert json.loads(model["input"][0]["parts"][0]["result"]) == tool["output"]["person"]


def test_a_path_that_finds_nothing_stops_the_export(agentrr, bundle):
    refused = agentrr(
        "export", "anouk", "--redact-path", "tool:*.output.scroe", "-o", "x.zip", code=2
    )
    assert "nothing there" in refused.err and not Path("x.zip").exists()


def test_settings_add_patterns_and_paths(agentrr, bundle):
    Path("agentrr.toml").write_text(
        '[redact]\npatterns = ["loans", "absent"]\npaths = ["tool:*.input.case"]\nkey_file = "k"\n'
    )
    result = agentrr("export", "anouk", "--redact", "-o", "x.zip")
    assert "from agentrr.toml" in result.err and "absent matched nothing" in result.err
    assert b"anouk" not in everything_in("x.zip") and b"loans" not in everything_in("x.zip")
    assert Path("k").exists()


def test_a_redacted_bundle_beside_its_original_counts_once(agentrr, bundle):
    def origins():
        return agentrr.sql("SELECT origin, count(*) FROM runs GROUP BY ALL ORDER BY ALL")

    agentrr("export", bundle, "--redact", "-o", ".agentrr/redacted.zip")
    assert origins() == [("exported", 5)]
    assert "redacted" not in agentrr("show", "anouk").out
    assert "redacted" in agentrr("show", "redacted:anouk").out
    agentrr("export", "anouk", "-o", ".agentrr/one.zip")
    shutil.rmtree(bundle)
    assert origins() == [("exported", 1), ("redacted", 4)]
    assert "redacted" not in agentrr("show", "anouk").out


def test_the_test_set_has_only_the_mistakes_that_the_docs_state():
    missed, alarms = runpy.run_path(ROOT / "benchmarks/redaction.py")["mistakes"]()
    assert missed == ["sunflower", "9fK2mQx7Lp0Zr4Vb8Tn1Yc6", "020 7946 0958"]
    assert [text.split()[0] for text in alarms] == ["Password:", "The", "Part"]


def ingest_outputs(agentrr, *outputs):
    steps = [{"run_id": "r", "kind": "tool", "name": "t", "output": value} for value in outputs]
    agentrr("ingest", write_lines("r.jsonl", steps))


def test_a_named_secret_goes_wherever_it_is_repeated(agentrr):
    header = {"headers": [{"name": "Authorization", "value": "Token LEAK2abcdef"}]}
    ingest_outputs(agentrr, "I tried LEAK1yamlpass.", "db:\n  password: LEAK1yamlpass", header)
    assert agentrr.json("export", "r", "--redact", "-o", "r.zip")["redacted"] == {"key": 2}
    assert b"LEAK" not in everything_in("r.zip")


def test_personal_numbers_go_and_so_does_a_known_value_in_a_url(agentrr):
    numbers = "219-09-9999, DE89370400440532013000, +1 415 555 0132"
    url = "https://x.test/?a=Zo%C3%AB%20Oyelaran&b=Zo%C3%AB+Oyelaran"
    ingest_outputs(agentrr, {"name": "Zoë Oyelaran", "note": numbers, "url": url})
    found = agentrr.json("export", "r", "--redact-path", "tool:t.output.name", "-o", "r.zip")
    assert found["redacted"] == {"iban": 1, "id": 1, "phone": 1, "value": 1}
    assert b"Oyelaran" not in everything_in("r.zip")


def test_export_shows_what_is_left_but_never_whole(agentrr):
    ingest_outputs(agentrr, {"last_name": "Oyelaran", "note": "Use 9fK2mQx7Lp0Zr4Vb8Tn1Yc6 now"})
    to_file = agentrr("export", "r", "--redact", "-o", "r.zip").words
    for said in (to_file, agentrr("export", "r", "--redact", "--format", "jsonl").err):
        assert "random string: 1 value under note, as 9fK2… in" in said
        assert "personal field: 1 value under last_name, as Oy… in" in said
        assert "Cannot find names" in said and "9fK2m" not in said and "Oyel" not in said


def test_a_redacted_fork_is_still_a_fork():
    from agentrr.evidence.redaction.redactor import Redactor
    from agentrr.model import Run, Span

    fork = Run(trace_id="t", spans=[Span(name="s", wire="{}")], origin="forked", parent_run="ab")
    redacted = Redactor(b"key", [], []).run(fork)
    assert (redacted.origin, redacted.parent_run, redacted.spans[0].wire) == ("forked", None, None)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("to o'neil+x@mail.example.co.uk.", "to <email>."),
        ("{'m': 'a\\nbob@example.org'}", "{'m': 'a\\n<email>'}"),
        ('{"m": "bob\\u0040example.org" , "m":1}', '{"m": "<email>" , "m":1}'),
        ("?to=bob%40example.org&x=1", "?to=<email>&x=1"),
        ("2024 4111-1111-1111-1111 12/26", "2024 <card> 12/26"),
        ('{"n":378282246310005}', '{"n":"<card>"}'),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY----- ok", "<key> ok"),
        ("-----BEGIN PRIVATE KEY-----\nMIIB cut", "<key>"),
        ("postgres://app:hunter22@db/x", "postgres://app:<key>@db/x"),
        ('{"x-api-key":"short","Authorization":"Basic YTpi"}', None),
        ("export API_KEY=abcdef123 now", "export API_KEY=<key> now"),
        ("4111111111111112, 0.4111111111111111, 1772504220000000006, a@b", "unchanged"),
        ("1\treturn password\n2\tuser.save()\npassword = forms.Field(label=_(x))", "unchanged"),
        ('{"max_tokens":5,"password":{"type":"string"}}', "unchanged"),
    ],
)
def test_what_is_replaced(text, shape):
    import re

    shape = shape or '{"x-api-key":"<key>","Authorization":"Basic <key>"}'
    redacted = re.sub(r":[0-9a-f]{16}>", ">", Pseudonyms(b"key", []).text(text))
    assert redacted == (text if shape == "unchanged" else shape)


@pytest.mark.parametrize("stack", EACH_STACK)
def test_real_traces_lose_a_name_and_keep_their_cause(agentrr, stack):
    logs = [trace(stack, name) for name in ("baseline", "tool-result")]
    path = "tool:get_parcel.output.recipient"
    agentrr("export", agentrr.json("ingest", *logs)["bundle"], "--redact-path", path, "-o", "r.zip")
    assert not any(name.encode() in everything_in("r.zip") for name in ("Åkesson", "u00c5kesson"))
    found = agentrr.json("bisect-divergence", "r.zip:baseline", "r.zip:tool-result", code=1)
    assert (found["decisive"]["step"], found["decisive"]["b"]) == ("tool:track_parcel", 12)
