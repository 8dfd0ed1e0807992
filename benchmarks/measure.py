"""What the benchmarks share: compiled bytecode, interleaved rounds, and medians."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
AGENTRR = [Path(sys.executable).with_name("agentrr")]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int  # resident, all processes together
    cpu_seconds: float = 0.0  # steadier than wall time on a busy machine


def compile_sources():
    for package in ("cli", "core", "formats"):
        compileall.compile_dir(ROOT / package, quiet=1)


def make_traffic(spans, path):
    run([sys.executable, ROOT / "fixtures" / "make_traffic.py", path, "--spans", spans])


def run(command, codes=(0,), watch_memory=False):
    began, cpu, peak = time.perf_counter(), _children_cpu(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                family = [top, *top.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
    if process.returncode not in codes:
        raise SystemExit(f"exit {process.returncode}: {command}")
    return Cost(time.perf_counter() - began, peak, _children_cpu() - cpu)


def _children_cpu():
    times = os.times()
    return times.children_user + times.children_system


def medians(rounds, **cases):
    """Each case is a function that returns a Cost. Taking turns spreads the machine's noise."""
    costs = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            costs[name].append(case())
    return {
        name: Cost(
            statistics.median(c.seconds for c in own),
            max(c.peak_bytes for c in own),
            statistics.median(c.cpu_seconds for c in own),
        )
        for name, own in costs.items()
    }


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
