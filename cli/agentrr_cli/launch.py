"""The program's start in a process of its own, where it may change what the whole process does."""

import gc
import sys

from agentrr.imports import hide_unused


def launch() -> None:
    # Imports make many objects and no garbage, and nothing needs collecting at exit.
    gc.set_threshold(100_000)
    if not any(word.startswith("--cluster") for word in sys.argv):  # Dask compares their versions
        hide_unused()
    from agentrr_cli.main import main

    try:
        main()
    finally:
        gc.freeze()
