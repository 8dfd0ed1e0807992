"""What redaction catches in fixtures/redaction.txt, its false alarms, and how its time grows."""

import re
import time
from pathlib import Path

from agentrr.evidence.redaction.pseudonyms import Pseudonyms

LINES = (Path(__file__).parent.parent / "fixtures/redaction.txt").read_text("utf-8").splitlines()
CASES = [line.replace("⏎", "\n") for line in LINES if not line.startswith("#")]


def redacted(text):
    return Pseudonyms(b"key", []).text(text)


def unmarked(case):
    return re.sub("[«»]", "", case)


def mistakes():
    """The marked values of which any word is left, and the harmless texts that were changed."""
    missed, alarms = [], []
    for case in CASES:
        result = redacted(unmarked(case))
        left = set(re.findall(r"\w+", re.sub(r"<\w+:[0-9a-f]{16}>", " ", result)))
        left -= set(re.findall(r"\w+", re.sub("«.*?»", " ", case)))
        values = re.findall("«(.*?)»", case)
        missed += [v for v in values if v in result or left & set(re.findall(r"\w+", v))]
        alarms += [case] if not values and result != case else []
    return missed, alarms


def cpu_seconds(text):
    began = time.process_time()
    redacted(text)
    return time.process_time() - began


if __name__ == "__main__":
    missed, alarms = mistakes()
    values, harmless = "".join(CASES).count("«"), sum("«" not in case for case in CASES)
    print(f"caught {values - len(missed)} of {values}; missed {missed}")
    print(f"changed {len(alarms)} of {harmless} harmless texts: {alarms}")
    units = ["\n".join(map(unmarked, CASES)), "token:", "password=$A ", "sk-", "1 ", "%25", "a,"]
    for unit in [*units, "key=[", "<secret>", "://a:", "eyJ", "password: \n"]:
        small, large = (cpu_seconds("x " + unit * (n // len(unit))) for n in (15_000, 60_000))
        print(f"{unit[:12]!r:16} 60 kB in {large:.2f} s; {large / small:.1f} times 15 kB")
