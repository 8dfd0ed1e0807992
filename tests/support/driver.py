"""Run the real command line, in this process for speed or in its own where that matters."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from agentrr_cli.main import main

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "fixtures"
STACKS = [
    "anthropic-openllmetry",
    "langgraph-openinference",
    "openai-openinference",
    "openai-otel-v2",
    "openai-otel-v2-latest",
    "pydantic-ai",
]
COMMAND = [sys.executable, "-m", "agentrr_cli"]


def needs_programs(*names):
    """In CI a missing program is a failure, so that nothing goes untested there."""
    missing = [name for name in names if shutil.which(name) is None]
    return pytest.mark.skipif(bool(missing) and "CI" not in os.environ, reason=f"needs {missing}")


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return strict_json(self.out)

    @property
    def words(self):
        """The output with its line wrapping and padding taken out."""
        return " ".join(self.out.split())

    def expect(self, code):
        assert "internal error" not in self.err and "Traceback" not in self.err, self.err
        assert code is None or self.code == code, f"exit {self.code}\n{self.out}\n{self.err}"
        return self


class Agentrr:
    def __call__(self, *words, code=0, stdin=b""):
        """Asserts the exit code, unless `code` is None."""
        out, err = io.StringIO(), io.StringIO()
        with (
            mock.patch.object(sys, "argv", ["agentrr", *map(str, words)]),
            mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
            mock.patch.dict(os.environ, AGENTRR_DEBUG="1"),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        return Result(stop.value.code or 0, out.getvalue(), err.getvalue()).expect(code)

    def process(self, *words, code=0, env=None, timeout=120):
        done = subprocess.run(
            [*COMMAND, *map(str, words)],
            env=os.environ | {"AGENTRR_DEBUG": "1"} | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        return Result(done.returncode, done.stdout, done.stderr).expect(code)

    def json(self, *words, code=0):
        return self(words[0], "--json", *words[1:], code=code).json

    def sql(self, statement):
        """Rows as tuples."""
        return [tuple(row.values()) for row in self.json("query", statement)]


def write_lines(path, records):
    """A JSONL file. A record that is text is written as it is."""
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    Path(path).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def run_pytest(*words, code=0):
    """pytest in the current folder, as a user of the plugin runs it."""
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *words]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    return Result(done.returncode, done.stdout, done.stderr).expect(code)
