"""The parallel map's tasks on a Dask cluster, when the user has connected to one."""

import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

lazy import cloudpickle

from forwhom.core.errors import InputError

CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Within this block, work goes to the scheduler at `address`, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install forwhom with its extra: [dask]."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except OSError, ValueError:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one, or correct --scheduler: it looks "
            "like tcp://host:8786."
        ) from None
    with client:
        yield


def active_client() -> Any:
    """Dask is slow to import, and whoever has a client has imported it already."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def on_cluster(
    client: Any, run: Callable[[Any, Any], Any], function: Any, tasks: Sequence[Any]
) -> Generator[Any]:
    """Yield `run(function, task)` in order.

    The function, with the data that it holds, is one task's result. So each worker fetches it
    once, and the scheduler can make it again if a worker is lost, as it cannot scattered data.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(pickle.loads, cloudpickle.dumps(function), pure=False)
    boxed = [cloudpickle.dumps(task) for task in tasks]  # or Dask would look inside for its keys
    futures = client.map(_unboxed, boxed, run=run, function=shared, pure=False)[::-1]
    while futures:
        yield futures.pop().result()


def _unboxed(task: bytes, run: Callable[[Any, Any], Any], function: Any) -> Any:
    return run(function, pickle.loads(task))
