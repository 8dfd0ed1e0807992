"""The options of the commands that compare runs, merged with agentrr.toml."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agentrr.diff.level import Level
from agentrr_cli.options import flag, option

if TYPE_CHECKING:
    from agentrr.compare.runs import Comparison
    from agentrr.compare.settings import CompareChoices
    from agentrr.diff.options import CompareOptions
    from agentrr.model import Run
    from agentrr.store.references import RunFinder


LEVEL = option("--level", "What counts as a difference; default content.")
DECISION = option("--decision PATH", "The field that matters; default the outcome's short ones.")
IGNORE = option("--ignore PATH", "Mask a field; may be repeated.")
NOISE_FROM = option("--noise-from RUN RUN", "Mask what differs in two equivalent runs.")
FAIL_ON_GAPS = flag("--fail-on-gaps", "Exit 1 if anything was not recorded.")


@dataclass(frozen=True)
class CompareSettings:
    fail_on_gaps: bool
    flags: list[str]  # the command line's own, to repeat in a suggested command
    from_file: list[str]  # the settings that the file gave, in words
    masks_from_file: list[str]  # those of them that mask a field
    file: Path | None
    finder: "RunFinder"
    choices: "CompareChoices"

    @cached_property
    def options(self) -> "CompareOptions":
        from agentrr.compare.settings import merge_choices
        from agentrr.settings import load_settings

        return merge_choices(self.choices, load_settings(self.file), self.finder.run).options

    def compare(self, a: "Run | str", b: "Run | str") -> "Comparison":
        from agentrr.api import Store

        chosen = self.choices
        return Store(lambda: self.finder, self.file).compare(
            a,
            b,
            level=chosen.level,
            decision=chosen.decision,
            ignore=chosen.ignore,
            noise_from=next(iter(chosen.noise_from), None),
        )

    @property
    def file_note(self) -> str | None:
        return f"{self.file} set {', '.join(self.from_file)}" if self.from_file else None


def choose(
    finder: "RunFinder",
    config: Path | None,
    level: Level | None = None,
    decision: str | None = None,
    ignore: list[str] | None = None,
    noise_from: tuple[str, str] | None = None,
    fail_on_gaps: bool = False,
) -> CompareSettings:
    from agentrr.compare.settings import CompareChoices, merge_choices
    from agentrr.settings import load_settings

    pairs = [noise_from] if noise_from else []
    choices = CompareChoices(level, decision, ignore or [], pairs, fail_on_gaps)
    merged = merge_choices(choices, load_settings(config))
    flags = ["--level", level.value] if level else []
    flags += ["--decision", decision] if decision else []
    flags += [word for path in ignore or () for word in ("--ignore", path)]
    flags += ["--noise-from", *noise_from] if noise_from else []
    flags += ["--config", str(config)] if config else []
    written = merged.from_file
    masks = [f"ignore {path}" for path in written.ignore]
    masks += [f"noise from {a} and {b}" for a, b in written.noise_from]
    from_file = [f"level {written.level}"] if written.level else []
    from_file += [f"decision {written.decision}"] if written.decision else []
    from_file += [*masks, "fail_on_gaps"] if written.fail_on_gaps else masks
    return CompareSettings(
        merged.fail_on_gaps, flags, from_file, masks, merged.file, finder, choices
    )
