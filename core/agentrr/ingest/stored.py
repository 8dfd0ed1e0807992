"""A bundle's sources as inputs again, with the options that they were read with."""

from dataclasses import replace
from pathlib import Path

from agentrr.bundle.lineage import OriginalIngest
from agentrr.bundle.reader import Bundle
from agentrr.ingest.discover import Input, file_input
from agentrr.ingest.options import IngestOptions


def stored_inputs(
    bundle: Bundle, ingest: OriginalIngest, scratch: Path, options: IngestOptions
) -> tuple[list[Input], IngestOptions]:
    """Unpack them into `scratch`. Whatever `options` sets wins over what was stored."""
    options, inputs = options.for_reread(ingest.options, ingest.root), []
    for place in ingest.sources:
        source, copy = bundle.manifest.sources[place], scratch / f"source-{place}"
        with copy.open("wb") as file:
            file.writelines(bundle.source_blocks(source))
        item = file_input(copy, source.name, source.name, named=False)
        inputs.append(replace(item, run_name=None, pulled=True) if options.pulled else item)
    return inputs, options
