"""Each platform's mock, pulled from as a user would."""

import json
from functools import partial
from pathlib import Path

import pytest

from agentrr.bundle.reader import Bundle
from agentrr.model.times import SECOND
from agentrr_formats.remote import searches
from support.driver import write_lines
from support.platforms import MOCKS, SECRET_KEY, Jaeger, Langfuse, LangSmith, Loan, Tempo, loans

OTHER_VERSIONS = {
    "langfuse-3": partial(Langfuse, version=3),
    "langsmith-self-hosted": partial(LangSmith, base="/api/v1"),
    "tempo-older": partial(Tempo, has_v2=False, longest_hours=24),
}
DAY = ("--since", "2026-03-01", "--until", "2026-03-02")


def each(kinds):
    return pytest.mark.parametrize("kind", kinds.values(), ids=kinds.keys())


def pulled(agentrr, mock, *words):
    """The numbers of the loans in the new bundle, all of whose spans must be there."""
    report = agentrr.json("pull", mock.name, *words)
    assert (report["spans"], report["rejected"], report["gaps"]) == (3 * report["runs"], 0, {})
    return sorted(mock.ids.index(run["trace_id"]) for run in report["first_runs"])


@each(MOCKS | OTHER_VERSIONS)
def test_a_window_a_session_and_named_traces_come_whole(agentrr, serve, kind):
    mock = serve(kind(loans()))
    # The window ends between the spans of loan 3.
    window = "--since", "2026-03-01T10:00:30", "--until", "2026-03-01T10:03:01"
    assert pulled(agentrr, mock, *window) == [1, 2, 3]
    assert pulled(agentrr, mock, "--session", "chat/0", "--until", "2026-03-01T10:03") == [0, 2]
    assert pulled(agentrr, mock, "--trace", mock.ids[4], "--trace", mock.ids[1]) == [1, 4]
    refused = agentrr("pull", mock.name, "--trace", "def" + mock.ids[0][3:], code=2)
    assert "def" in refused.err and "No bundle was written" in refused.err


@each(MOCKS)
def test_a_bundle_holds_the_replies_and_no_key_despite_429_and_500(agentrr, serve, kind):
    mock = serve(kind(loans(2)))
    limit = 429, {"message": "slow down"}, {"retry-after": "0.01"}
    mock.fail(limit, (500, b"oops"), limit, (503, b"<html>"), path=mock.data_path)
    result = agentrr("pull", mock.name, "--json", *DAY)
    path = Path(result.json["bundle"])
    bundle = Bundle(path)
    sources = [b"".join(bundle.source_blocks(source)) for source in bundle.manifest.sources]
    assert sources and set(sources) <= set(mock.sent) and b"oops" in mock.sent
    assert bundle.manifest.header.options["pulled"].startswith(f"{mock.name} --url {mock.url} ")
    stored = [file.read_bytes() for file in Path(".agentrr").rglob("*") if file.is_file()]
    assert SECRET_KEY.encode() not in b"".join(
        [*stored, *sources, (result.out + result.err).encode()]
    )
    agentrr("verify", path, "--reread")

    sent = agentrr.json("ingest", write_lines("sent.jsonl", mock.export()), "-o", "sent")
    assert (sent["llm_calls"], sent["tool_calls"]) == (2, 2)
    for key in mock.ids:
        agentrr("diff", f"{path}:{key}", f"sent:{key}", "--level", "exact")
    again = agentrr.json("ingest", path, "-o", "again")
    assert (again["first_runs"], again["gaps"]) == (result.json["first_runs"], {})


@each(MOCKS)
def test_a_wrong_key_is_not_tried_again_and_the_error_names_the_variable(agentrr, serve, kind):
    mock = serve(kind(loans(1)))
    mock.is_allowed = lambda request: False
    error = agentrr("pull", mock.name, *DAY, code=2).err
    assert "HTTP 401" in error and f"{mock.name.upper()}_" in error and SECRET_KEY not in error
    assert len(mock.requests) == 1


@each({"tempo": Tempo, "jaeger": Jaeger})
@pytest.mark.parametrize("apart", [60 * SECOND, 0], ids=["spread", "all at once"])
def test_a_search_with_no_pages_still_finds_everything(agentrr, serve, monkeypatch, kind, apart):
    monkeypatch.setattr(searches, "LIMIT", 3)
    mock = serve(kind(loans(7, apart)))
    assert pulled(agentrr, mock, *DAY, "--service", "loans") == list(range(7))
    assert "has no trace" in agentrr("pull", mock.name, *DAY, "--service", "other", code=2).err
    if not apart:
        monkeypatch.setattr(searches, "_HIGHEST_LIMIT", 5)
        assert "more than a search can list" in agentrr("pull", mock.name, *DAY, code=2).err


def test_langfuse_gives_whole_metadata_and_scores(agentrr, serve):
    mock = serve(Langfuse(loans(1)))
    agentrr("pull", "langfuse", "--trace", mock.ids[0], "--name", "loan")
    assert agentrr.json("show", "loan")["attributes"]["scores"] == {"helpful": 0.25}
    assert agentrr.json("show", "loan", "--step", "llm#1")["attributes"]["note"] == mock.NOTE


def test_a_trace_with_an_id_of_the_users_own_is_joined_across_pages(agentrr, serve, monkeypatch):
    monkeypatch.setattr(Loan, "hex_id", "order 7")
    mock = serve(Langfuse(loans(1)))
    assert pulled(agentrr, mock, "--trace", "order 7", "-o", "pulled") == [0]
    assert agentrr.json("ingest", "pulled")["runs"] == 1


def test_langfuse_without_the_scores_api_says_so(agentrr, serve):
    mock = serve(Langfuse(loans(1)))
    mock.fail((404, b"<html>"), path="/scores")
    assert "the runs have no scores" in agentrr("pull", "langfuse", *DAY).err


def test_a_server_that_ignores_a_filter_never_adds_other_traces(agentrr, serve):
    mock = serve(Langfuse(loans(3)))
    mock.fault = lambda request: request.query.pop("filter", None) and None
    assert pulled(agentrr, mock, "--session", "chat/1", *DAY) == [1]
    assert pulled(agentrr, mock, "--trace", mock.ids[0], "--trace", mock.ids[1]) == [0, 1]
    mock.fault = lambda request: request.query.pop("traceId", None) and None
    assert "when asked for" in agentrr("pull", "langfuse", "--trace", mock.ids[0], code=2).err


def test_langsmith_is_searched_in_spans_that_it_accepts_and_by_project(agentrr, serve):
    mock = serve(LangSmith(loans(2)))
    assert pulled(agentrr, mock, "--since", "2024-01-01", "--until", "2026-04-01") == [0, 1]
    assert "has no project x" in agentrr("pull", "langsmith", *DAY, "--project", "x", code=2).err


@pytest.mark.parametrize(
    ("kind", "path", "body", "message"),
    [
        (Tempo, "/traces/", {"trace": {}, "status": "PARTIAL", "message": "too big"}, "too big"),
        (Tempo, "/search", {"metrics": {"completedJobs": 1, "totalJobs": 4}}, "only 1 of its 4"),
        (Tempo, "/search", {"status": "ok"}, "no list of objects at `traces`"),
        (Jaeger, "/api/traces/", {"data": [], "errors": [{"msg": "shard down"}]}, "shard down"),
        (LangSmith, "/traces/", {"detail": "try later"}, "no list of objects at `items`"),
    ],
)
def test_a_partial_answer_with_status_200_fails_the_pull(agentrr, serve, kind, path, body, message):
    mock = serve(kind(loans(2)))
    mock.fail((200, json.dumps(body).encode()), path=path)
    assert message in " ".join(agentrr("pull", mock.name, *DAY, code=2).err.split())
