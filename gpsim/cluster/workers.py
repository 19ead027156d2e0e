"""What the rest of gpsim sees of a cluster. Importing this loads nothing of Dask."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from descriptors import InputError
from gpsim.core.threads import cores, in_order

T = TypeVar("T")
R = TypeVar("R")


class ClusterError(InputError):
    """No task can run any more."""


@dataclass(frozen=True, eq=False)
class Shared(Generic[T]):
    """Data that a worker receives once and keeps, wherever it lies in a task's arguments."""

    value: T


class Workers:
    """This process alone. `pool.Pool` is the same on a cluster."""

    remote = False  # Whether tasks may be unable to see this machine's files.

    @property
    def size(self) -> int:
        """How many tasks can run at once, counting workers that are yet to start."""
        return 1

    @property
    def threads(self) -> int:
        """For the part of a job that stays in this process."""
        return min(self.size, cores())

    def submit(self, function: Callable[..., R], *arguments: Any) -> Future[R]:
        future = Future[R]()
        future.set_result(function(*arguments))
        return future

    def call(self, function: Callable[..., R], *arguments: Any) -> R:
        return self.submit(function, *arguments).result()

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        return in_order((self.submit(function, task) for task in tasks), lambda: 2 * self.size)


HERE = Workers()
