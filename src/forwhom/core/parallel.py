"""The one parallel map.

Results come back in task order, and libraries run on one thread inside a task, so the numbers do
not depend on `n_jobs`. Keep tasks short: compiled code does not see Ctrl-C. A task gives
back what it finds and changes nothing that it shares, since it may run on another machine.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial

import joblib
import sklearn  # noqa: F401  (loads the OpenMP and BLAS libraries that the controller must see)
from threadpoolctl import ThreadpoolController

from forwhom.core.cluster import active_client, on_cluster
from forwhom.core.errors import InputError
from forwhom.core.progress import announce

_thread = threading.local()


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@contextmanager
def serial_blas() -> Iterator[None]:
    """A block, or a decorated function, in which linear algebra sums in one fixed order."""
    with _libraries("blas").limit(limits=1):
        yield


def _run[Task, Outcome](function: Callable[[Task], Outcome], task: Task) -> Outcome:
    _thread.busy = True
    try:
        # OpenMP's limit belongs to the thread, unlike that of BLAS.
        with _libraries("openmp").limit(limits=1):
            return function(task)
    finally:
        _thread.busy = False


def _run_on_worker[Task, Outcome](function: Callable[[Task], Outcome], task: Task) -> Outcome:
    # For good, since the worker's other threads may be in the middle of a task.
    _libraries("blas").limit(limits=1)
    return _run(function, task)


def _on_threads[Task, Outcome](
    function: Callable[[Task], Outcome], tasks: list[Task], n_threads: int
) -> Generator[Outcome]:
    """After an error or Ctrl-C, no task starts, and Python lets those in hand end before it exits.

    joblib's threads would be killed instead, which aborts the process if one is in C++ code.
    """
    if n_threads == 1:
        yield from map(function, tasks)
        return
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from pool.map(function, tasks)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def parallel_stream[Task, Outcome](
    function: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    n_jobs: int | None,
    label: str | None = None,
) -> Iterator[Outcome]:
    """Yield `function(task)` in order. A map inside a task runs serially."""
    if n_jobs == 0:
        raise InputError("The number of jobs is 0. Give 1 or more, or -1 for every core.")
    tasks = list(tasks)
    if getattr(_thread, "busy", False):
        yield from map(function, tasks)
        return
    n_jobs = n_jobs if len(tasks) > 1 else 1
    if n_jobs not in (1, None) and (client := active_client()):
        outcomes = on_cluster(client, _run_on_worker, function, tasks)
    else:
        outcomes = _on_threads(partial(_run, function), tasks, joblib.effective_n_jobs(n_jobs))
    with serial_blas(), closing(outcomes):
        for done, outcome in enumerate(outcomes, start=1):
            if label:
                announce(label, done, len(tasks))
            yield outcome


def parallel_map[Task, Outcome](
    function: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    n_jobs: int | None,
    label: str | None = None,
) -> list[Outcome]:
    return list(parallel_stream(function, tasks, n_jobs, label))
