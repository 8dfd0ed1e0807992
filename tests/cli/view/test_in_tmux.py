"""The viewer in a real terminal, which would act on any escape that got through."""

import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from support.driver import COMMAND, FIXTURES, needs_programs, write_lines
from support.viewer import hostile_steps

pytestmark = [pytest.mark.heavy, needs_programs("tmux")]


class Tmux:
    def __call__(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *words]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    def start(self, *words, after=""):
        """All that the program writes is also kept in the file `written`."""
        line = f"read go; {shlex.join([*COMMAND, *words])} {after}; echo exit $?; read end"
        self("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", line)
        self("set-option", "-g", "set-clipboard", "on")
        self("pipe-pane", f"cat > {shlex.quote(str(Path('written').absolute()))}")
        self("send-keys", "Enter")

    def until(self, text, *keys):
        if keys:
            self("send-keys", *keys)
        deadline = time.monotonic() + 30
        while text not in (screen := self("capture-pane", "-p")):
            assert time.monotonic() < deadline, screen
            time.sleep(0.05)
        return screen


@pytest.fixture
def tmux(agentrr):
    yield (tmux := Tmux())
    tmux("kill-server")


@pytest.fixture
def stored(agentrr):
    agentrr("ingest", FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl")


def test_replay_opens_the_viewer_and_gives_the_screen_back(stored, tmux):
    tmux.start("replay", "run-b")
    tmux.until("Decide application L-7.")
    # In one burst, as over a slow link. The q and the f are text, and no commands.
    tmux.until("No match", "/", "qf", "Enter")
    assert "72000" in tmux.until("Match 1 of 1", "/", "income", "Enter")
    tmux("resize-window", "-x", "150", "-y", "40")
    tmux.until("f56deb41-56b6-4f46-8edd-8f56c3adaf92")
    tmux.until("exit 0", "q")
    # By the bytes, since after a resize tmux itself may keep lines of the alternate screen.
    deadline = time.monotonic() + 30
    while b"exit 0" not in (written := Path("written").read_bytes()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    viewer, leaves, after = written.rpartition(b"\x1b[?1049l")
    assert b"run-b" in viewer and leaves and b"run-b" not in after


def test_ctrl_c_exits_130(stored, tmux):
    tmux.start("view", "run-a", "run-b")
    tmux.until("score  720 → 580")
    tmux.until("exit 130", "C-c")


def test_replay_prints_when_the_viewer_could_not_be_seen(stored, tmux):
    tmux.start("replay", "run-b", after="2>/dev/null")
    assert "Outcome" in tmux.until("exit 0")


def test_hostile_text_does_nothing_to_the_terminal(agentrr, tmux):
    agentrr("ingest", *(write_lines(f"{name}.jsonl", hostile_steps(name)) for name in "ab"))
    tmux.start("view")
    tmux.until("\\x1b]0;owned\\x07")
    tmux.until("decided", "Space", "Down", "Enter")
    tmux.until("Failure 1 of", "f")
    tmux.until("Where the values", "b")
    tmux.until("Value ")
    tmux.until("exit 0", "q")
    written = Path("written").read_bytes().decode()
    assert "[bold red]x[/]" in written
    written = re.sub("\x1b]22;[a-z]+\x07", "", written)  # Textual sets the mouse pointer's shape
    assert "\x1b]" not in written and "\x07" not in written
    assert not {"\x9b", "\u202e"} & set(written)
    assert "owned" not in tmux("display-message", "-p", "#{pane_title}")
    assert not tmux("list-buffers")
