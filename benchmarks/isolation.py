"""What --offline adds to a replay of the example agent. Fails if that is 100 ms or more."""

import argparse
import sys

from measure import AGENTRR, ROOT, compile_sources, medians, run

LIMIT_MS = 100
EXAMPLE = ROOT / "fixtures" / "agent"


def replay(*flags):
    agent = ["--tools", EXAMPLE / "shop.py", "--", sys.executable, EXAMPLE / "agent.py"]
    return run([*AGENTRR, "replay", EXAMPLE / "refund.jsonl", *flags, *agent])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    compile_sources()
    costs = medians(rounds, open=replay, offline=lambda: replay("--offline"))
    for name, cost in costs.items():
        print(f"{name:8} {cost.seconds * 1000:6.0f} ms  {cost.cpu_seconds * 1000:6.0f} ms of CPU")
    added = (costs["offline"].seconds - costs["open"].seconds) * 1000
    cpu_ratio = costs["offline"].cpu_seconds / costs["open"].cpu_seconds
    print(f"added    {added:6.0f} ms  {cpu_ratio:6.2f} times the CPU")
    if added >= LIMIT_MS:
        sys.exit(f"isolation adds {added:.0f} ms at the median; the limit is {LIMIT_MS} ms")


if __name__ == "__main__":
    main()
