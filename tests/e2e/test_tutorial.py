"""The tutorial's commands, typed into a shell, print what the page shows."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.driver import FIXTURES, ROOT
from support.namespaces import needs_namespaces

pytestmark = [pytest.mark.heavy, needs_namespaces]

NEXT_BLOCK = "-- next block --"
# A reader takes longer over the next line than the services take to start.
WAIT = "for _ in $(seq 300); do (: </dev/tcp/127.0.0.1/8099) 2>/dev/null && break; sleep .1; done"


def test_the_tutorial(agentrr):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shutil.copytree(FIXTURES / "postage", "fixtures/postage")
    for file in Path("fixtures/postage").glob("*.py"):
        file.write_text(file.read_text().replace("8099", port))
    commands, shown = [], {}
    for token in MarkdownIt().parse((ROOT / "docs/tutorial.md").read_text()):
        if token.info == "sh":
            commands.append(token.content)
        elif token.info == "text":
            shown[len(commands) - 1] = token.content
    commands[0] += f"{WAIT}\n"
    script = "trap 'kill $! 2>/dev/null || true' EXIT; trap 'echo exit=$?' ERR\n"
    script += f"echo {NEXT_BLOCK}\n".join(commands).replace("8099", port)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script],
        env=os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
        stdout=subprocess.PIPE,
        encoding="utf-8",
        timeout=300,
    )
    printed = [" ".join(block.split()) for block in done.stdout.split(NEXT_BLOCK)]
    for at, text in shown.items():
        assert " ".join(text.split()) in printed[at]
    codes = [block.partition("exit=")[2] for block in printed]
    assert codes == ["", "", "1", "1", "", "1", "", ""]
    assert done.stdout.count("services: charged") == 1  # by the recording, and by nothing else
