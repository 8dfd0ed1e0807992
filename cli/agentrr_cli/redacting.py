"""A redactor from agentrr.toml."""

from collections.abc import Iterable
from pathlib import Path

from agentrr.evidence.redaction.redactor import RedactOptions, Redactor, make_redactor
from agentrr.model.run import Run
from agentrr_cli.render import terminal


def redactor_for(runs: Iterable[Run], config: Path | None) -> Redactor:
    return make_redactor(runs, RedactOptions(config), terminal.note, terminal.warn)
