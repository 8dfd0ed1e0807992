import html
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.driver import FIXTURES, write_lines
from support.signed_bundles import EACH_STACK, loan, signer_line
from support.stacks import trace
from support.traces import llm, log, outcome, tool

pytestmark = pytest.mark.usefixtures("no_user_settings")

HOSTILE = (
    "</pre></title></style></details>\"'><img src=/leak onerror=document.title='owned'>"
    "<script>document.title='owned'</script><link rel=stylesheet href=/leak>\n```\n# h | c \\|"
    " ![x](/leak) [y](/leak) <b>*b*</b> @team :smile: www.example.invalid &lt; \x1b[2J\u202e\ud83d"
)
OWN_TAGS = {
    *("html", "head", "meta", "title", "style", "body", "h1", "h2", "h3", "h4", "p", "div", "span"),
    *("dl", "dt", "dd", "table", "thead", "tbody", "tr", "th", "td", "a", "ul", "li", "pre"),
    *("section", "details", "summary", "footer"),
}


def words_of(path):
    page = Path(path).read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.fixture
def hostile(agentrr, keys):
    """The words that report on two runs with hostile text in every field that a report shows."""
    for variant in "ab":
        text = HOSTILE + variant
        names = ("model", "response_model", "fingerprint", "finish_reason", "agent", "session_id")
        call = {"id": text, "function": {"name": text, "arguments": json.dumps({text: text})}}
        steps = [
            dict.fromkeys(names, text)
            | {"kind": "llm", "params": {text: text}, "tools": [{"name": text}]}
            | {"input": [{"role": text, "content": text}, {"role": "user", "content": text}]}
            | {"output": {"role": "assistant", "content": text, "tool_calls": [call]}},
            {"kind": "tool", "name": text, "call_id": text, "input": {text: text}, "error": text},
            {"kind": "tool", "name": HOSTILE, "output": {HOSTILE: text, "long": "W" * 3000}},
            {"kind": "outcome", "output": {"decision": "<img src=/leak> `" + variant}},
        ]
        shared = {"run_id": text, "attributes": {"service.version": text}}
        write_lines(f"<img src=x>{variant}.jsonl", [step | shared for step in steps])
    bundle = "<img src=x>|`.zip"
    agentrr("ingest", "<img src=x>a.jsonl", "<img src=x>b.jsonl", "-o", bundle)
    agentrr("sign", bundle, "--key", keys.ops)
    Path("signers").write_text(signer_line("<img/src=x>", keys.ops))
    return "report", *(f"{bundle}:<img src=x>{variant}" for variant in "ab"), "--signers", "signers"


def test_the_report_has_the_finding_the_hashes_and_the_signature(agentrr, sealed, trust):
    agentrr("report", "emeka", "anouk", "-o", "incident.html", *trust)
    words, found = words_of("incident.html"), agentrr.json("diff", "emeka", "anouk", code=1)
    for expected in (
        "emeka decided APPROVE, anouk decided DENY.",
        "Given, system You decide loans.",
        'Given the first 2 messages of llm#1, then Given, assistant: calls credit_score {"case"',
        "intact, and signed by a trusted key",
        "ops@example.com",
        "says a trusted authority",
        f"Run hash {found['a']['hash']}",
        f"Run hash {found['b']['hash']}",
        f"Root {agentrr.json('verify')['bundles'][0]['root']}",
    ):
        assert expected in words


def test_the_commands_in_a_report_recompute_it(agentrr, sealed, trust):
    report = agentrr("report", "emeka", "anouk", "--decision", "decision", *trust).out
    commands = [
        shlex.split(line)[1:] for line in report.splitlines() if line.startswith("agentrr ")
    ]
    assert [words[0] for words in commands] == ["verify", "bisect-divergence", "diff"]
    assert "trusted authority" in agentrr(*commands[0]).words
    for words in commands[1:]:
        result = agentrr(*words, code=1)
        assert f"# {result.out.splitlines()[0]}" == report.splitlines()[0]
        assert "(as chosen)" in result.words


@pytest.mark.parametrize("stack", EACH_STACK)
def test_the_cause_that_is_marked_is_the_one_that_bisect_names(agentrr, stack):
    runs = [trace(stack, name) for name in ("baseline", "late-cause")]
    agentrr("ingest", *runs)
    decisive = agentrr.json("bisect-divergence", "baseline", "late-cause", code=1)["decisive"]
    rows = agentrr("report", "baseline", "late-cause").out.splitlines()
    [marked] = [row for row in rows if "**likely cause**" in row]
    assert f"`{decisive['step']}`" in marked and decisive["cause"] in marked
    assert "96 → 12" in marked


def test_one_run_from_a_file_shows_its_failures_and_gaps(agentrr):
    steps = [{"kind": "tool", "name": "pay", "input": {}, "error": "timeout"}, {"kind": "llm"}]
    log = write_lines("night.jsonl", [step | {"run_id": "r"} for step in steps])
    agentrr("report", log, "-o", "one.html")
    words = words_of("one.html")
    assert "night has no recorded outcome" in words and "Failed tool:pay" in words
    assert "input not recorded (at llm#1)" in words and "nothing seals it" in words
    assert "never overwritten" in agentrr("report", log, "-o", log, code=2).err


def test_evidence_that_fails_is_said_first(agentrr, bundle, keys):
    agentrr("report", "anouk", "-o", "r.html", "--signers", keys.signers, code=1)
    assert "The evidence for anouk FAILED its check" in words_of("r.html")[:200]


def test_a_long_run_gives_a_short_report_that_still_has_the_cause(agentrr):
    for name, score in (("good", 720), ("bad", 580)):
        poll = {"run_id": "case", "kind": "tool", "name": "poll", "output": "x" * 100}
        polls = [poll | {"input": {"n": at}} for at in range(400)]
        write_lines(f"{name}.jsonl", polls + loan("case", score))
    agentrr("report", "good.jsonl", "bad.jsonl", "-o", "r.html")
    words = words_of("r.html")
    assert "103 more steps; --full shows all" in words and '{"score":580}' in words
    assert "401 steps 401 steps no difference" in words


def links_in(page):
    return {label: place for place, label in re.findall(r'<a href="#(\w+)">([^<]*)</a>', page)}


def test_a_long_run_opens_at_its_failures_and_writes(agentrr):
    pages = [tool("get_page", {"n": at}, f"text {at}") for at in range(400)]
    pages[350:350] = [tool("get_stock", {"sku": f"S-{n}"}, {"error": "depot shut"}) for n in (1, 2)]
    log("night", *pages, tool("send_mail", {"to": "ana"}, "queued"), outcome("done"))
    agentrr("report", "night.jsonl", "-o", "r.html")
    page, words = Path("r.html").read_text(), words_of("r.html")
    assert (
        "Failures tool:get_stock sku=S-1 → depot shut The same error at tool:get_stock#2" in words
    )
    for label, place in links_in(page.partition("<h2>Timeline")[0]).items():
        context = html.unescape(page.partition(f'id="{place}"')[2].partition("</details>")[0])
        assert {"tool:get_stock": "S-1", "tool:get_stock#2": "S-2"}[label] in context
    timeline = page.partition("<h2>Timeline")[2].partition("<h2>")[0]
    in_sight = re.sub(r'(<details class="fold">.*?</summary>).*?</details>', r"\1", timeline)
    assert list(links_in(in_sight)) == [
        *("tool:get_page", "tool:get_stock", "tool:get_stock#2", "tool:send_mail")
    ]
    assert "349 steps" in in_sight and "n=399 → text 399" in words
    assert "tool:send_mail write to=ana → queued" in words
    markdown = agentrr("report", "night.jsonl").out
    assert "| `tool:send_mail` | `to=ana` → queued |  | write |" in markdown
    assert "text 200" not in markdown
    assert "text 200" in agentrr("report", "night.jsonl", "--full").out


def test_two_long_conversations_open_at_the_write_that_differs(agentrr):
    for name, greeting, amount in (("good", "Hello", 20), ("bad", "Good day", 90)):
        chat = [llm(f"Question {n}", f"{greeting}, here is answer {n}.") for n in range(25)]
        log(name, *chat, tool("send_refund", {"amount": amount}, "sent"), outcome("Thank you."))
    agentrr("report", "good.jsonl", "bad.jsonl", "-o", "r.html")
    paths = Path("r.html").read_text().partition("The two paths")[2].partition("<h2>")[0]
    in_sight = links_in(re.sub("<details.*?</details>", "", paths))
    assert "tool:send_refund" in in_sight and len(in_sight) <= 6 and len(links_in(paths)) == 26


def test_a_sub_agents_steps_stand_together_under_its_name(agentrr):
    agentrr("report", FIXTURES / "claims/pydantic-ai/baseline.jsonl.gz", "-o", "r.html")
    steps = agentrr.json("show", FIXTURES / "claims/pydantic-ai/baseline.jsonl.gz")["steps"]
    agent_of = {step["step"]: step["agent"] for step in steps}
    page = Path("r.html").read_text()
    sections = re.findall(r"sub-agent (\w+)</span>((?:(?!<details).)*?)</details>", page)
    assert sections
    for name, inside in sections:
        assert {agent_of[label] for label in links_in(inside)} == {name}


def test_credentials_in_a_report_are_warned_of(agentrr):
    log = write_lines("r.jsonl", loan("r", 700, "sk-ant-" + "a1" * 15))
    assert "holds credentials (Anthropic API key)" in agentrr("report", log, "-o", "r.html").err


def test_hostile_text_makes_no_markup(agentrr, hostile):
    agentrr(*hostile, "-o", "r.html")
    page = Path("r.html").read_text()
    assert set(re.findall(r"<(\w+)", page.replace("<details>", ""))) <= OWN_TAGS
    assert "<script>document.title" in words_of("r.html")

    markdown = agentrr(*hostile, "--full").out
    assert not {"\x1b", "\u202e"} & set(markdown + page)
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {t.type for t in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(token.type.startswith("html") for token in tokens)
    assert sum(token.tag == "h1" for token in tokens) == 2
    plain = " ".join(token.content for token in inline if token.type == "text")
    assert not re.search(r"[<@#|\\]|:smile:|www\.", plain)


PROBE = """<script>
const all = [...document.querySelectorAll("*")].filter(e => e !== document.currentScript);
const pres = [...document.querySelectorAll("details pre")];
document.currentScript.dataset.found = JSON.stringify({
  title: document.title,
  tags: [...new Set(all.map(e => e.localName))],
  attributes: [...new Set(all.flatMap(e => e.getAttributeNames()))],
  deadLinks: [...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  texts: pres.map(e => e.textContent),
  hidden: pres.filter(e => !e.checkVisibility()).length,
});
</script>"""


@contextmanager
def served(pages):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def log_message(self, *ignored):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def chromium(*words):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    assert program, "this test needs Chromium on the PATH"
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync no-proxy-server"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = [program, *(f"--{flag}" for flag in flags.split())]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    command += [f"--user-data-dir={Path('profile').absolute()}", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout


@pytest.mark.heavy
def test_the_page_in_chromium(agentrr, hostile):
    agentrr(*hostile, "-o", "r.html")
    page = Path("r.html").read_text()
    # Without its policy too, so that the escaping is shown to hold on its own.
    bare = re.sub(r"<meta http-equiv[^>]*>", "", page).replace("</body>", f"{PROBE}</body>")
    pages = {"/screen": bare, "/print": bare.replace("@media print", "@media all")}
    pages["/policy"] = page.replace("</body>", f"<img src=/leak>{PROBE}</body>")
    with served(pages) as (url, asked):
        screen, paper, policy = (
            chromium("--dump-dom", f"--window-size={width},900", url + path)
            for path, width in (("/screen", 1200), ("/print", 700), ("/policy", 1200))
        )
        chromium("--print-to-pdf=r.pdf", f"{url}/policy")
    assert set(asked) - {"/favicon.ico"} == set(pages)
    assert "data-found" not in policy
    assert Path("r.pdf").read_bytes().count(b"/Type /Page\n") > 1
    for dom, is_folded in ((screen, True), (paper, False)):
        found = json.loads(html.unescape(re.search(r'data-found="([^"]*)"', dom)[1]))
        assert found["title"].startswith("<img src=x>a decided <img src=/leak>")
        assert set(found["tags"]) <= OWN_TAGS
        assert set(found["attributes"]) <= {
            *("lang", "charset", "name", "content", "class", "href", "id", "open", "style")
        }
        assert (found["deadLinks"], found["overflow"], found["hidden"] > 0) == (0, 0, is_folded)
        assert HOSTILE.partition("\x1b")[0] + "\\x1b[2J\\u202e\\ud83da" in found["texts"]
