"""The mocks are what the vendors' own clients expect."""

import json
import os
import subprocess

import pytest

from support.platforms import Langfuse, LangSmith, loans
from support.servers import PLATFORMS, vendors_python

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("kind", [Langfuse, LangSmith])
def test_the_vendors_client_reads_the_mock_through_empty_pages_and_failures(serve, kind):
    mock = serve(kind(loans()))
    mock.fail((429, {}, {"retry-after": "1"}), (500, {}), path=mock.data_path)
    command = [vendors_python(), PLATFORMS / "vendor_clients.py", mock.name, mock.ids[1], "chat/0"]
    variables = {"PATH": os.environ["PATH"], "DO_NOT_TRACK": "1"} | mock.variables()
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    read = json.loads(done.stdout)
    assert (read["names"], read["refused"]) == (["agent", "decide", "score"], 401)
    assert (set(read["session"]), set(read["window"])) == (set(mock.ids[::2]), set(mock.ids[1:]))
    assert mock.sent.count(b"{}") == 2
