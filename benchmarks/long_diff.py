"""Two similar runs compared, whole process, at one size and at ten times that size."""

import argparse
import json
import random
import tempfile
from functools import partial
from pathlib import Path

from long_run import transcript
from measure import AGENTRR, compile_sources, medians, run


def log(path, steps):
    path.write_text("".join(json.dumps({"run_id": path.stem} | step) + "\n" for step in steps))
    return path


def tool(name, arguments, result):
    return {"kind": "tool", "name": name, "input": arguments, "output": result}


def prompt(path, size, changed):
    """A prompt of that many bytes, with one word in 200 changed, and among them figures."""
    chance = random.Random(1)
    known = ["".join(chance.choices("etaoinshrdlu1", k=chance.randint(2, 8))) for _ in range(5000)]
    words = chance.choices(known, k=size // 6)
    words[::200] = [word + "ab"[changed] for word in words[::200]]
    request = [{"role": "user", "content": " ".join(words)}]
    return log(path, [{"kind": "llm", "model": "m", "input": request, "output": "ab"[changed]}])


def chain(path, depth, changed):
    """Each tool runs inside the one before. A result half way down is changed."""
    steps = [
        tool("descend", {"level": at}, {"found": at + (changed and at == depth // 2)})
        | {"id": f"s{at}", "parent": f"s{at - 1}" if at else None}
        | {"time": 1_790_000_000 + at, "end": 1_799_000_000 - at}
        for at in range(depth)
    ]
    return log(path, steps)


def results(path, steps, changed):
    """Every result is changed."""
    pages = range(steps)
    return log(path, [tool("read", {"page": at}, {"sum": 2 * at + changed}) for at in pages])


def writes(path, steps, changed):
    """Every write is changed."""
    return log(path, [tool("send_fee", {"fee": 2 * at + changed}, "ok") for at in range(steps)])


def rows(path, count, changed):
    """One result of many rows, with every tenth changed."""
    table = [{"row": at, "sum": 2 * at + (changed and at % 10 == 0)} for at in range(count)]
    return log(path, [tool("read", {}, table)])


def figures(path, count, changed):
    """One result in prose with every figure changed, and an answer that quotes them all."""
    numbers = [str(2 * at + changed) for at in range(count)]
    ledger = " ".join(f"Line {at} is {number}." for at, number in enumerate(numbers))
    return log(path, [tool("read", {}, ledger), {"kind": "outcome", "output": " ".join(numbers)}])


# Each shape's writer, and its smaller size.
SHAPES = {
    "text": (prompt, 100_000),
    "depth": (chain, 1000),
    "steps": (transcript, 1000),
    "results": (results, 1000),
    "writes": (writes, 1000),
    "rows": (rows, 5000),
    "figures": (figures, 3000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append", choices=SHAPES, help="default: all")
    parser.add_argument("--command", choices=["diff", "bisect-divergence"], default="diff")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    compile_sources()
    for shape in options.shape or SHAPES:
        write, size = SHAPES[shape]
        with tempfile.TemporaryDirectory() as scratch:
            cases = {}
            for name, times in (("small", 1), ("large", 10)):
                store = ["--store", Path(scratch, name)]
                files = [write(Path(scratch, f"{s}.json"), size * times, s == "b") for s in "ab"]
                run([*AGENTRR, "ingest", *files, *store])
                cases[name] = partial(run, [*AGENTRR, options.command, "a", "b", *store], (1,))
            small, large = medians(options.rounds, **cases).values()
        print(
            f"{shape:8}{size:>8,}: {small.seconds:5.2f} s; ten times that: {large.seconds:5.2f} s; "
            f"ratio {large.seconds / small.seconds:.1f} "
            f"(CPU {small.cpu_seconds:.2f} s, {large.cpu_seconds:.2f} s, "
            f"{large.cpu_seconds / small.cpu_seconds:.1f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
