"""`ingest s3://` against a real S3 server, and `gs://` against a mock of Google's JSON API."""

import gzip
import os
from pathlib import Path

import botocore.session
import pytest

from support import servers
from support.driver import FIXTURES, needs_programs
from support.platforms import Mock

RUN_A, RUN_B = ((FIXTURES / f"run-{side}.jsonl").read_bytes() for side in "ab")
OBJECTS = {
    "traces/day=01/run a#1.jsonl": RUN_A,
    "traces/day=02/run-b.jsonl.gz": gzip.compress(RUN_B, mtime=0),
    "traces/README.md": b"# Traces",
    "traces/.uploading/part": RUN_A[:500],
    "traces-old/junk.jsonl": b"not a trace",
}


@pytest.fixture(autouse=True)
def only_test_credentials(monkeypatch, serve):
    """Without these, both clouds' clients would look for keys at a metadata address."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCE_", "CLOUD_STORAGE_")):
            monkeypatch.delenv(name)
    nowhere = serve(Mock())
    host = nowhere.url.removeprefix("http://")
    variables = {"AWS_ACCESS_KEY_ID": servers.S3_KEY, "AWS_SECRET_ACCESS_KEY": servers.S3_SECRET}
    variables |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    variables |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    variables |= dict.fromkeys(("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"), nowhere.url)
    variables |= dict.fromkeys(("GCE_METADATA_ROOT", "GCE_METADATA_HOST"), host)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    yield
    assert not nowhere.requests


class CloudStorage(Mock):
    def variables(self):
        return {"STORAGE_EMULATOR_HOST": self.url}

    def answer(self, request):
        def described(name):
            return {"bucket": "logs", "name": name, "size": str(len(OBJECTS[name]))}

        name = request.path.partition("/b/logs/o/")[2]
        if name in OBJECTS:
            return 200, OBJECTS[name] if request.one("alt") == "media" else described(name)
        if request.path.endswith("/b/logs"):
            return 200, {"name": "logs"}
        if not request.path.endswith("/b/logs/o"):
            return 404, {"error": {"code": 404, "message": "Not Found"}}
        prefix, items, folders = request.one("prefix", ""), [], set()
        for name in (name for name in sorted(OBJECTS) if name.startswith(prefix)):
            folder, slash, _ = name.removeprefix(prefix).partition("/")
            if slash and request.one("delimiter"):
                folders.add(f"{prefix}{folder}/")
            else:
                items.append(described(name))
        at = int(request.one("pageToken") or 0)
        page = {"items": items[at : at + 2], "prefixes": [] if at else sorted(folders)}
        return 200, page | ({"nextPageToken": str(at + 2)} if at + 2 < len(items) else {})


@pytest.fixture(scope="module")
def s3_url(tmp_path_factory):
    with servers.s3(tmp_path_factory.mktemp("s3")) as url:
        keys = {"aws_access_key_id": servers.S3_KEY, "aws_secret_access_key": servers.S3_SECRET}
        client = botocore.session.get_session().create_client(
            "s3", "us-east-1", endpoint_url=url, **keys
        )
        client.create_bucket(Bucket="logs")
        for key, data in OBJECTS.items():
            client.put_object(Bucket="logs", Key=key, Body=data)
        yield url


@pytest.fixture(
    params=["gs", pytest.param("s3", marks=[pytest.mark.heavy, needs_programs("micromamba")])]
)
def bucket(request, monkeypatch, serve, only_test_credentials):
    if request.param == "s3":
        monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("s3_url"))
    else:
        serve(CloudStorage())
    return f"{request.param}://logs"


def test_a_prefix_gives_the_very_bundle_that_the_folder_does(agentrr, bucket):
    for key, data in OBJECTS.items():
        Path(key).parent.mkdir(parents=True, exist_ok=True)
        Path(key).write_bytes(data)
    local = agentrr.json("ingest", "traces", "-o", "local")
    for address in ("traces", "traces/"):
        remote = agentrr.json("ingest", f"{bucket}/{address}")
        assert (remote["root"], remote["runs"]) == (local["root"], 2)
        assert [each["path"] for each in remote["skipped"]] == [f"{bucket}/traces/README.md"]


@pytest.mark.parametrize(
    ("address", "names"),
    [
        ("traces/day=01/run a#1.jsonl", ["run a#1"]),
        ("traces/day=02/run", ["run-b"]),
        ("traces/day=0", ["run a#1", "run-b"]),
        ("", ["run a#1", "run-b"]),
    ],
)
def test_an_object_the_start_of_a_name_or_a_whole_bucket(agentrr, bucket, address, names):
    report = agentrr.json("ingest", f"{bucket}/{address}")
    assert [run["name"] for run in report["first_runs"]] == names


def test_what_is_not_there_is_exit_2(agentrr, bucket):
    assert "no object has this prefix" in agentrr("ingest", f"{bucket}/x", code=2).err
    assert "no such bucket" in agentrr("ingest", f"{bucket}-x", code=2).err
    assert "hunter2" not in agentrr("ingest", bucket.replace("//", "//a:hunter2@"), code=2).err


def test_an_object_that_cannot_be_read_fails_the_ingest(agentrr, serve):
    mock = serve(CloudStorage())
    mock.fault = lambda request: (403, {}) if "run-b" in request.path else None
    assert "gs://logs/traces/day=02/run-b" in agentrr("ingest", "gs://logs/traces", code=2).err
    assert not list(Path(".agentrr").glob("[!.]*"))


@pytest.mark.heavy
@needs_programs("micromamba")
def test_a_wrong_key_is_exit_2_and_is_not_printed(agentrr, monkeypatch, request):
    monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("s3_url"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    error = agentrr("ingest", "s3://logs/traces", code=2).err
    assert "ACCESS_DENIED" in error and "hunter2" not in error
