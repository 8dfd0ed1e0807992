"""An `Executor` over a Dask scheduler. Placing, retrying and moving tasks is left to Dask."""

import importlib
import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from agentrr.bundle.scratch import scratch_folder
from agentrr.cluster.worker import Requirements, requirements_for, run_task, unmet_requirement
from agentrr.errors import AgentrrError

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 60  # without any worker; a restarted one is back well before

_P = ParamSpec("_P")
_T = TypeVar("_T")


@contextmanager
def connect(
    address: str, packages: Iterable[str], reads: Iterable[Path], writes: Path | None = None
) -> Iterator[Executor]:
    """Every worker must run these `packages`, see what is in `reads`, and write in `writes`."""
    with ExitStack() as stack:
        client = stack.enter_context(closing(_client(address)))
        receipts = None if writes is None else stack.enter_context(scratch_folder(writes))
        required = requirements_for(packages, reads, receipts)
        _check_workers(client, address, required)
        yield stack.enter_context(_DaskExecutor(client, address, required))


def _client(address: str) -> Any:
    if not address.strip():  # Dask would start a cluster of its own, or take one from its settings
        raise AgentrrError("--cluster takes a scheduler's address, such as tcp://scheduler:8786")
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise AgentrrError(
            "--cluster needs Dask, which is not installed; install agentrr with its extra, "
            "as in `pip install '.[cluster]'` in a clone"
        ) from None
    for name in ("distributed", "distributed.client"):  # they log tracebacks for what we raise
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise AgentrrError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def _check_workers(client: Any, address: str, required: Requirements) -> None:
    try:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except TimeoutError:
        raise AgentrrError(
            f"the scheduler at {address} has no worker; start one with `dask worker {address}`"
        ) from None
    answers = client.run(unmet_requirement, required, on_error="return")
    for worker, answer in sorted(answers.items()):
        if isinstance(answer, OSError):
            continue  # it has just left
        if isinstance(answer, BaseException):
            answer = f"lacks agentrr {required.version} ({answer}); install the same one"
        if answer:
            raise AgentrrError(f"worker {worker} {answer}")


class _DaskExecutor(Executor):
    def __init__(self, client: Any, address: str, required: Requirements) -> None:
        self._client, self._address = client, address
        # As a task's result, this goes to each worker once, and is made again if lost.
        self._required = client.submit(pickle.loads, pickle.dumps(required), pure=False)
        self._numbers = count()
        self._pending: dict[Future[Any], Any] = {}  # Dask drops a task that nobody refers to
        self._failure: AgentrrError | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch_workers, daemon=True).start()

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        task = pickle.dumps(partial(fn, *args, **kwargs))
        future: Future[_T] = Future()
        try:
            number = next(self._numbers)
            remote = self._client.submit(run_task, self._required, number, task, pure=False)
        except Exception as error:
            raise self._user_error(error) from None
        self._pending[future] = remote
        if self._failure:
            raise self._failure
        remote.add_done_callback(partial(self._copy_result, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed.set()
        with suppress(Exception):  # the scheduler may be gone
            self._client.cancel(list(self._pending.values()))

    def _copy_result(self, future: Future[Any], remote: Any) -> None:
        with suppress(InvalidStateError):
            try:
                future.set_result(pickle.loads(remote.result()))
            except BaseException as error:
                future.set_exception(self._user_error(error))
        self._pending.pop(future, None)

    def _user_error(self, error: BaseException) -> BaseException:
        """Reword Dask's errors for the user. A task's error is returned as it is."""
        kind = type(error)
        if kind.__name__ == "KilledWorker":
            return AgentrrError("one task killed several workers, perhaps for lack of memory")
        if "deserialization of the task graph" in str(error):
            return AgentrrError(f"the scheduler at {self._address} needs this agentrr installed")
        if kind.__module__.startswith("distributed") or kind.__name__ == "CancelledError":
            return AgentrrError(f"lost the scheduler at {self._address} before the work was done")
        return error

    def _watch_workers(self) -> None:
        """Fail the pending tasks once no worker has been there for a while; Dask waits for ever."""
        seen = time.monotonic()
        while not self._closed.wait(2):
            with suppress(Exception):
                seen = time.monotonic() if self._client.nthreads() else seen
            if time.monotonic() - seen > _IDLE_SECONDS:
                message = f"the cluster at {self._address} has had no worker for {_IDLE_SECONDS} s"
                self._failure = AgentrrError(message)
                for future in list(self._pending):
                    with suppress(InvalidStateError):
                        future.set_exception(self._failure)
                return
