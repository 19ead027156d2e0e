"""Workers are started here, without loading Dask where this process is the only one."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpsim.cluster.settings import Cluster
from gpsim.cluster.workers import HERE, Workers


@contextmanager
def start_workers(cluster: Cluster, seconds: float) -> Iterator[Workers]:
    """Yield workers for a job that would take one core about this long, and stop them afterwards."""
    processes = cluster.processes(seconds)
    if cluster.is_local and processes == 1:
        yield HERE
        return
    from gpsim.cluster.connection import connect

    with connect(cluster, processes) as pool:
        yield pool
