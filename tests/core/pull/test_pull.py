"""What holds for every platform: failures, keys and options."""

import ssl
import time
from email.utils import formatdate
from pathlib import Path

import aiohttp
import pytest
import trustme

from agentrr.bundle.reader import Bundle
from agentrr.ingest.options import IngestOptions
from agentrr.pull import client, job
from agentrr_formats.readers.registry import READERS
from agentrr_formats.remote.registry import platform_named
from support.platforms import SECRET_KEY, START, Langfuse, Loan, Mock, loans

PULL = ("pull", "langfuse", "--since", "2026-03-01", "--until", "2026-03-02")


def is_later_page(request):
    return "cursor" in request.query and "io" in request.one("fields").split(",")


@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [
        ((500, {"message": "database down"}), "database down", 5),
        ((429, {}), "gave up after 12 tries", 12),
        ((429, {}, {"retry-after": "86400"}), "a wait of 1,440 minutes", 1),
        ((429, {}, {"retry-after": formatdate(2**32, usegmt=True)}), "asks for a wait", 1),
        ((403, {"message": f"{SECRET_KEY} has expired"}), "[key] has expired", 1),
        ((206, {"data": [], "meta": {}}), "HTTP 206", 1),
        ((200, b'{"data": [{"id": '), "not whole JSON", 5),
        ((200, b'{"data": []}', {"content-length": "99"}), "broke off", 5),
        ((200, b"<html>Sign in</html>"), "a web page", 1),
        ((200, {"data": [], "meta": {"cursor": "same"}}), "does not lead to a new page", 2),
        ((200, {"data": [{"input": SECRET_KEY}]}), "holds the key", 1),
    ],
)
def test_a_pull_that_is_cut_short_writes_nothing(agentrr, serve, fault, message, tries):
    mock = serve(Langfuse(loans(1)))
    mock.fault = lambda request: fault if is_later_page(request) else None
    result = agentrr(*PULL, code=2)
    assert message in " ".join(result.err.split()) and SECRET_KEY not in result.err
    assert sum(map(is_later_page, mock.requests)) == tries
    assert not result.out and [path.name for path in Path(".agentrr").iterdir()] == [".gitignore"]


def test_a_429_is_waited_out_for_as_long_as_it_asks(agentrr, serve, monkeypatch):
    monkeypatch.setattr(client, "_WAIT_WORTH_A_WARNING", 0.1)
    mock, times = serve(Langfuse(loans(1))), []

    def limit_once(request):
        times.append(time.monotonic())
        return (429, {}, {"retry-after": "0.2"}) if len(times) == 1 else None

    mock.fault = limit_once
    assert "HTTP 429 {}; waiting" in " ".join(agentrr(*PULL).err.split())
    assert times[1] - times[0] >= 0.2


def test_a_server_that_stalls_or_is_gone_is_given_up_on(agentrr, serve, monkeypatch):
    monkeypatch.setattr(job, "TIMEOUT", aiohttp.ClientTimeout(sock_read=0.005))
    mock = serve(Langfuse(loans(1)))
    mock.fault = lambda request: time.sleep(0.05)
    assert "no answer in time" in " ".join(agentrr(*PULL, code=2).err.split())
    mock.stop()
    assert "cannot connect" in agentrr(*PULL, code=2).err


def test_a_private_certificate_is_refused_until_it_is_trusted(agentrr, serve):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")
    mock = serve(Langfuse(loans(1)), tls)
    assert "set SSL_CERT_FILE" in agentrr(*PULL, code=2).err and not mock.requests
    assert "1 run" in agentrr.process(*PULL, env={"SSL_CERT_FILE": "ca.pem"}).out


def test_a_redacted_copy_does_not_say_what_was_pulled(agentrr, serve):
    serve(Langfuse([Loan(0, START, "ann@example.com")]))
    agentrr("pull", "langfuse", "--session", "ann@example.com", "--name", "loan")
    agentrr("export", "loan", "--redact", "-o", "copy")
    assert "ann@example.com" not in str(Bundle(Path("copy")).manifest)


def test_a_redirect_is_followed_only_on_the_same_server(agentrr, serve):
    other, mock = serve(Mock()), serve(Langfuse(loans(1)))
    mock.fail((307, {}, {"location": f"{other.url}/api/public/v2/observations"}))
    assert other.url in agentrr(*PULL, code=2).err and not other.requests
    mock.fail((307, {}, {"location": "/api/public/v2/observations"}))
    assert agentrr.json(*PULL)["runs"] == 1


def test_the_same_replies_give_the_same_bundle_and_progress_is_reported(agentrr, serve):
    mock, seen = serve(Langfuse(loans(3), version=3)), []
    first = agentrr.json("pull", "langfuse", *(f"--trace={key}" for key in mock.ids))
    platform = platform_named("langfuse")(mock.url, None, mock.variables())
    selection = job.TraceChoice(mock.ids[::-1])
    second = job.pull(
        platform, selection, READERS, Path("b"), IngestOptions(), print, lambda *at: seen.append(at)
    )
    assert second.root == first["root"]
    assert seen[:4] == [("Fetching", done, 3) for done in range(4)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("langfuse", "say what to pull"),
        ("zipkin --since 1h", "the platforms are langfuse, langsmith"),
        ("langfuse --trace a --since 1h", "--trace goes without"),
        ("langfuse --session=", "one is empty"),
        ("langfuse --since soon", "not a time"),
        ("langfuse --since 2200-01-01", "in the future"),
        ("langfuse --since 1h --project x", "keys choose the project"),
        ("langfuse --since 1h --url user:hunter2@127.0.0.1", "must be like https://"),
        ("tempo --trace ../x --url {url}", "not a trace id"),
        ("langsmith --trace 12 --url {url}", "which is a UUID"),
    ],
)
def test_bad_options_are_refused_before_any_request(agentrr, serve, words, message):
    mock = serve(Langfuse(loans(1)))
    error = agentrr("pull", *words.format(url=mock.url).split(), code=2).err
    assert message in error and "hunter2" not in error and not mock.requests


def test_keys_are_asked_for_by_name_and_taken_with_quotes(agentrr, serve, monkeypatch):
    serve(Langfuse(loans(1)))
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", f'"{SECRET_KEY}"\r')
    agentrr(*PULL)
    monkeypatch.setenv("AGENTRR_LANGFUSE_HEADERS", "Bearer hunter2")
    error = agentrr(*PULL, code=2).err
    assert "name=value" in error and "hunter2" not in error
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    assert "LANGFUSE_SECRET_KEY" in agentrr(*PULL, code=2).err
