"""Every `agentrr` command in the docs runs, page by page, on files like those that it names."""

import re
import shlex
import shutil
import sys
import time
import zipfile
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from agentrr.ingest.object_storage import is_object_url
from agentrr.model.times import SECOND
from agentrr_cli.main import application
from support import platforms
from support.agents import EXAMPLE, model_process
from support.driver import FIXTURES, ROOT, needs_programs, write_lines
from support.signed_bundles import make_key, signer_line
from support.timestamp_authority import Authority
from support.traces import llm, outcome, tool

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
}
# These are whole scripts, or need a cluster, and have tests of their own.
TESTED_ELSEWHERE = {
    "docs/tutorial.md",
    "docs/auditors.md",
    "docs/for-agents.md",
    "docs/runbooks.md",
    "docs/scale.md",
}
FORMATS = FIXTURES / "formats"
RUNS = [FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl"]

# The files that a page takes its reader to have.
FILES = {
    "ingest": {"run-a.jsonl": RUNS[0], "run-b.jsonl": RUNS[1], "spans.jsonl": RUNS[0]},
    "transcripts": {
        "home/.claude/projects/-srv-shop/s.jsonl": FORMATS / "claude-code/session.jsonl",
        "home/.codex/sessions/2026/03/03/r.jsonl": FORMATS / "codex/rollout.jsonl",
    },
    "opentelemetry": {
        "otel/traces.jsonl": RUNS[0],
        "traces.pb": FORMATS / "otlp-protobuf/request.pb",
        "logs.pb": FORMATS / "otlp-protobuf/collector-with-logs.pb",
        "run-a.txt": FORMATS / "span-dump/console.txt",
    },
    "log-stores": {"events.json": FIXTURES / "envelopes/cloudwatch.json"},
}
FINDINGS = ("diff", "bisect-divergence")  # the docs show these on runs that differ


def commands_in(text):
    for token in MarkdownIt().parse(text):
        if token.type in ("fence", "code_block"):
            for line in token.content.replace("\\\n", " ").splitlines():
                if found := re.match(r"(?:\$ |.* \| )?agentrr ((?!seal$).*)", line):
                    yield found[1]


def words_of(command):
    """A column of remarks may follow a command, after a run of spaces."""
    return shlex.split(re.sub(r"(?<=\w) {3,}[a-z].*", "", command), comments=" #" in command)


def traffic():
    for number in range(160):
        about = {"run_id": f"r{number}", "task_id": number % 8, "reward": int(number % 8 > 0)}
        about["service.version"] = "41" if number < 80 else "42"
        steps = (
            llm(f"Task {number % 8}", "On it."),
            tool("search", {}, [number % 8]),
            outcome("done"),
        )
        yield from (step | about for step in steps)


def prepare(agentrr, page):
    Path("fixtures").symlink_to(FIXTURES)
    for name, source in FILES.get(page, {}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, name)
    if page in ("comparison", "sql", "evidence"):
        agentrr("ingest", *RUNS)
    if page in ("drift", "triage"):
        agentrr("ingest", write_lines("day.jsonl", traffic()))
    if page == "ingest":
        with zipfile.ZipFile("incident.zip", "w") as archive:
            archive.write(RUNS[1], "logs/night.jsonl")
    if page == "evidence":
        Path("home/.ssh").mkdir(parents=True)
        key = make_key(Path("home/.ssh/id_ed25519"))
        Path("allowed_signers").write_text(signer_line("ops", key))


def pull_from_a_mock(agentrr, serve, words):
    times = platforms.START, (time.time_ns() // SECOND - 60) * SECOND
    traces = [platforms.Loan(number, at, "chat-42") for number, at in enumerate(times)]
    mock = serve(platforms.MOCKS[words[1]](traces))
    if "--trace" in words:
        words[words.index("--trace") + 1] = mock.ids[0]
    agentrr(*words, "--store", "pulled", "--url", mock.variables().get("TEMPO_URL", mock.url))


def pages():
    for name, text in PAGES.items():
        if name not in TESTED_ELSEWHERE and any(commands_in(text)):
            marks = [needs_programs("ssh-keygen", "openssl")] * (name == "docs/evidence.md")
            yield pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", list(pages()))
def test_every_command_runs(agentrr, serve, name, tmp_path, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.02")
    prepare(agentrr, Path(name).stem)
    with model_process(EXAMPLE / "model.py") as url:
        stand_ins = {
            "http://127.0.0.1:8099/v1": url,
            "python": sys.executable,
            "/var/log/otel/": "otel",
            "app.ticket_id": "service.name",
            "RUN": "run-b",
            "BUNDLE": "run-a",
        }
        for command in commands_in(PAGES[name]):
            words = [stand_ins.get(word, re.sub("^~", "home", word)) for word in words_of(command)]
            if "--tsa-reply" in words:
                Path("seal.tsr").write_bytes(
                    Authority(tmp_path / "tsa").answer(Path("seal.tsq").read_bytes())
                )
            if words[0] == "pull":
                pull_from_a_mock(agentrr, serve, words)
                continue
            if any(map(is_object_url, words)):  # test_object_storage.py has servers for these
                continue
            if words[0] == "view":
                assert "needs a terminal" in agentrr(*words, code=2).err
                continue
            finds = words[0] in FINDINGS and "--good" not in words
            finds |= "--perturb" in words and "--fixed" not in words
            agentrr(
                *words, *["--yes"] * (words[0] == "rm"), code=int(finds), stdin=RUNS[0].read_bytes()
            )


def test_every_option_is_documented():
    text, pending, missing = (
        "\n".join(PAGES.values()),
        [typer.main.get_command(application())],
        set(),
    )
    for command in pending:
        pending += getattr(command, "commands", {}).values()
        flags = (flag for option in command.params for flag in option.opts if flag.startswith("--"))
        missing |= {flag for flag in flags if not re.search(rf"{flag}(?![\w-])", text)}
    assert missing <= {"--show-completion", "--version"}


def test_every_link_leads_somewhere():
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT / name).parent / target if target else ROOT / name
            assert path.exists(), f"{name} links to {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
            assert not anchor or anchor in slugs, f"{name} links to {target}#{anchor}"
