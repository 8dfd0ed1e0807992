"""A redactor from the command line's options and agentrr.toml."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr.evidence.redaction.pseudonyms import default_key_file, load_key
from agentrr.evidence.redaction.redactor import Redactor, RedactSettings
from agentrr.model.run import Run
from agentrr.settings import load_settings
from agentrr_cli.render import terminal


def redactor_for(
    runs: Iterable[Run],
    config: Path | None,
    patterns: Sequence[str] = (),
    hidden: Sequence[str] = (),
    key_file: Path | None = None,
) -> Redactor:
    kept = RedactSettings()
    if (settings := load_settings(config)) and "redact" in settings.tables:
        kept = settings.section("redact", RedactSettings)
        terminal.note(f"Using [redact] from {settings.path}")
        if key_file is None and kept.key_file:
            key_file = settings.path.parent / Path(kept.key_file).expanduser()
    key, is_new = load_key(key_file := key_file or default_key_file())
    if is_new:
        terminal.note(f"Made the key {key_file}. Keep it, and never pass it on with an export.")
    redactor = Redactor(key, [*kept.patterns, *patterns], [*kept.paths, *hidden])
    for path in redactor.learn(runs):
        if path in hidden:  # most likely a typing error, and the value would go out as it is
            raise AgentrrError(f"--redact-path {path}: these runs have nothing there")
        terminal.warn(f"these runs have nothing at the path {path}")
    return redactor
