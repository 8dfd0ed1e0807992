"""The `agentrr` executable: tune the process for speed, then run the command line."""

import gc
import sys

from agentrr.process import tune_for_speed


def launch() -> None:
    # Dask compares the versions of NumPy and pandas, so it must be able to import them.
    tune_for_speed(block_imports=not any(word.startswith("--cluster") for word in sys.argv))
    from agentrr_cli.main import main

    try:
        main()
    finally:
        gc.freeze()  # nothing needs collecting at exit
