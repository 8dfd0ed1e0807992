"""`--run-by`: join the traces that share an attribute, a session or a file into one run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agentrr.assembly.session import join_session
from agentrr.ingest.discover import Input, stem
from agentrr.model import Run
from agentrr.model.paths import Pattern, parse_path, select
from agentrr.text.jsontext import text_of

SESSION, FILE = "session", "file"


@dataclass(frozen=True)
class Grouping:
    by: str
    keys: Pattern
    files: list[tuple[str, str | None]]  # by source: its group, and the name for the run

    @classmethod
    def of(cls, by: str, inputs: Sequence[Input], name: str | None) -> "Grouping":
        """By file, `a.otlp.jsonl` and `a.logs.jsonl` are one group; two `a.jsonl` are two."""
        repeats: Counter[str] = Counter()
        files = []
        for item in inputs:
            repeats[item.name] += 1
            folder = item.name.rpartition("/")[0]
            files.append((f"{repeats[item.name]}/{folder}/{stem(item.name)}", item.run_name))
        if name and len({group for group, _ in files}) == 1:
            files = [(group, name) for group, _ in files]
        return cls(by, parse_path("." + by.removeprefix("attributes.")).keys, files)

    def group(self, run: Run, source: int) -> str | None:
        if self.by == FILE:
            return self.files[source][0]
        if self.by == SESSION:
            return run.session_id
        holders = [run.attributes, *(span.attributes for span in run.spans)]
        values = (value for holder in holders for _, value in select(holder, self.keys))
        return next((text_of(value) for value in values if value not in (None, "")), None)

    def join(self, group: str, runs: list[Run], source: int) -> Run:
        """`runs` are in file order, which settles ties in time."""
        runs.sort(key=lambda run: run.start_ns or 0)
        run = join_session(runs) if len(runs) > 1 else runs[0]
        run.source = runs[0].source
        run.name = self.files[source][1] if self.by == FILE else group
        if len(runs) > 1:  # a new id, since this is not another export of the first trace
            run.trace_id = f"{runs[0].trace_id}+{len(runs) - 1}" if self.by == FILE else group
        return run
