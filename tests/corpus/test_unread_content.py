"""Other people's files: no gap where all is read, and a refusal where the product has no reader."""

import pytest

from support.corpus import CORPUS
from support.reading import counts, read

# These hold prompts that none of their steps has, or were spliced from several runs.
WITH_UNREAD = {
    "atif/terminus2-summarization.json",
    "claude-code/record-type-catalogue.jsonl",
    "langfuse/ui-claude-agent-2025-12-22.json",
    "otlp/openinference-crewai-wrapped.jsonl",
    "span-dumps/clickhouse-rows-openllmetry.json",
    "span-dumps/cloudwatch-log-records-strands.json",
    "span-dumps/js-sdk-vercel-ai-v6.json",
}
FOLDERS = "atif claude-code codex har jaeger langfuse langsmith mlflow otlp phoenix span-dumps vcr"
FILES = [
    *(path for name in FOLDERS.split() for path in sorted(CORPUS.glob(f"public/{name}/*"))),
    *sorted(CORPUS.glob("captured/*/baseline.jsonl*")),
]


def label(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", FILES, ids=label)
def test_only_content_that_is_in_no_step_is_a_gap(path, tmp_path):
    runs = read(path.read_bytes(), tmp_path / path.name).runs
    assert any(run.unread for run in runs) == (label(path) in WITH_UNREAD)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("copilot-cli/agent-sessions-small.jsonl", "this is a Copilot CLI session"),
        ("gemini-cli/agtrace-session.json", "this is a Gemini CLI session"),
        ("qwen-code/agent-sessions-1.jsonl", "this is a Qwen Code session"),
        ("home-made/crisai-agent-trace.jsonl", "JSON of no known shape"),
    ],
)
def test_a_product_with_no_reader_is_refused(agentrr, name, reason):
    assert reason in agentrr("ingest", CORPUS / "more" / name, code=2).err


def test_an_amp_thread_is_read_whole(agentrr):
    report = agentrr.json("ingest", CORPUS / "more" / "amp" / "git-ai-thread.json")
    assert (counts(report), report["gaps"]) == ((1, 3, 4, 0), {})
