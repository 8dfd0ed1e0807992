"""Where tasks run: in this process, or in a pool of processes. Any `Executor` will do."""

import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from typing import ParamSpec, TypeAlias, TypeVar

from agentrr.errors import AgentrrError
from agentrr.process import allow_deep_json, imports_are_blocked, tune_for_speed

# A number of processes, an executor that the caller keeps open, or None to choose by the work.
Workers: TypeAlias = int | Executor | None
Progress: TypeAlias = Callable[[str, int, int], None]  # phase, done, total

# Below this much input, starting processes takes longer than the work.
POOL_THRESHOLD = 24 * 2**20
_MAX_DEFAULT_WORKERS = 8

_P = ParamSpec("_P")
_T = TypeVar("_T")


def no_progress(phase: str, done: int, total: int) -> None:
    pass


class _Inline(Executor):
    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        future: Future[_T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@contextmanager
def executor_for(size: int, workers: Workers) -> Iterator[Executor]:
    """An executor that suits `size` bytes of work, unless the user chose a number of workers."""
    if isinstance(workers, Executor):
        yield workers
        return
    if workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        workers = min(cores or 1, _MAX_DEFAULT_WORKERS) if size > POOL_THRESHOLD else 1
    if workers == 1:
        yield _Inline()
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (imports_are_blocked(),))
    try:
        yield pool
    except BrokenExecutor:
        raise AgentrrError(
            "a worker process died, perhaps for lack of memory; try --workers 1"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(
    executor: Executor, tasks: list[Callable[[], _T]], phase: str, progress: Progress
) -> list[_T]:
    """The tasks' results, in the tasks' order."""
    progress(phase, 0, len(tasks))
    futures = (executor.submit(task) for task in tasks)
    results = []
    for future in futures if isinstance(executor, _Inline) else list(futures):
        results.append(future.result())
        progress(phase, len(results), len(tasks))
    return results


def _start_worker(block_imports: bool) -> None:
    """Set up a pool process. It leaves Ctrl-C to its parent, and exits when the parent does."""
    import multiprocessing
    import threading

    allow_deep_json()
    tune_for_speed(block_imports)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()

    def exit_with_parent() -> None:
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
