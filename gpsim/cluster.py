"""Running Python work on several processes. Only this file knows Dask."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, TypeVar

from gpsim.threads import cores, in_order

T = TypeVar("T")
R = TypeVar("R")

LOOPBACK = "127.0.0.1"
SECONDS_TO_START = 3  # Roughly: a worker has to import the libraries and load the kernels.
CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "1TB",
    "distributed.worker.profile.enabled": False,
    # Dask has freed memory returned to the system at once, so that every array costs page faults.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
}


def worth_starting(seconds: float) -> int:
    """How many of this machine's cores a job of about this length repays with a worker each."""
    return max(1, min(cores(), int(seconds / SECONDS_TO_START)))


def on_workers(function: Callable[[T], R], tasks: Iterable[T], workers: int) -> Iterator[R]:
    """Like `map`, on local Dask workers. One worker is this process."""
    if workers <= 1:
        yield from map(function, tasks)
        return
    with local_client(workers) as client:
        futures = (client.submit(function, task, pure=False) for task in tasks)
        yield from in_order(futures, ahead=4 * workers)  # Tasks hold distances, so few wait at a time.


@contextmanager
def local_client(workers: int) -> Iterator[Any]:
    """Single-threaded workers that listen on loopback only."""
    from unittest.mock import patch

    import dask
    from distributed import Client, LocalCluster

    with dask.config.set(CONFIG), patch.dict(os.environ):  # Dask sets its workers' variables in ours.
        with _spawning():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                host=LOOPBACK,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0", "dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@contextmanager
def _spawning() -> Iterator[None]:
    """Workers started here leave Ctrl-C to this process, and do not import the main script.

    A script without a `__main__` guard would otherwise start workers of its own in each.
    """
    with ExitStack() as stack:
        stack.callback(sys.modules.update, __main__=sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield
