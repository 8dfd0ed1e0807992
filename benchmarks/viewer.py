"""The viewer on a real terminal: from the start of the process to the first screen, and a key."""

import os
import pty
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import psutil
from long_run import transcript
from measure import AGENTRR, compile_sources, run

LENGTHS = [10, 10_000]
ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5


class Session:
    def __init__(self, command):
        self.screen, child = pty.openpty()
        termios.tcsetwinsize(child, (24, 80))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), child)
        self.began, self.cpu = time.perf_counter(), 0.0
        self.process = subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams)
        os.close(child)

    def until(self, *texts, key=""):
        """Wall and CPU seconds until the texts have been drawn."""
        if key:
            self.began = time.perf_counter()
            os.write(self.screen, key.encode())
        seen = b""
        while not all(text.encode() in seen for text in texts):
            if not select.select([self.screen], [], [], 60)[0]:
                raise SystemExit(f"the viewer did not draw {texts}")
            seen += os.read(self.screen, 65536)
        before, self.cpu = self.cpu, sum(psutil.Process(self.process.pid).cpu_times()[:2])
        return time.perf_counter() - self.began, self.cpu - before

    def close(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
        os.close(self.screen)


def measure(store):
    session = Session([*AGENTRR, "view", "a", "--store", store])
    try:
        return {
            "open": session.until("llm#1", "Trace"),
            "last model call": session.until("newest first", key="Gk"),
            "search": session.until("Match 1 of", key="/page 3 is\r"),
        }
    finally:
        session.close()


compile_sources()
with tempfile.TemporaryDirectory() as scratch:
    stores = {length: Path(scratch, f"store-{length}") for length in LENGTHS}
    for length, store in stores.items():
        file = transcript(Path(scratch, "a.json"), length, changed=False)
        run([*AGENTRR, "ingest", file, "--store", store])
    rounds = [{length: measure(store) for length, store in stores.items()} for _ in range(ROUNDS)]
    for what in rounds[0][LENGTHS[0]]:
        for length in LENGTHS:
            wall, cpu = map(statistics.median, zip(*(r[length][what] for r in rounds), strict=True))
            print(f"{what:16}{length:>7,} steps {wall:6.2f} s {cpu:6.2f} CPU s")
