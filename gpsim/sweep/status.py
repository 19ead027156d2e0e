"""The file through which `gpsim inspect` follows a sweep from another process or machine."""

import json
import os
import socket
import time
from pathlib import Path
from typing import Any

import psutil

from gpsim import hdf5
from gpsim.cluster.workers import ClusterError
from gpsim.files import read_text, write_text
from gpsim.layout import JOB_CLUSTER, JOB_LOG, STATUS_FILE, TICKET_FILE
from gpsim.report.printing import format_json

REFRESH_SECONDS = 3
SILENT_SECONDS = 30  # A running sweep that has not written for this long was killed.


def write_status(folder: Path, status: dict[str, Any]) -> None:
    status = {"kind": "sweep", **status}
    if status["state"] == "running":
        status |= {"host": socket.gethostname(), "pid": os.getpid()}
    write_text(folder / STATUS_FILE, format_json(status))


def read_status(folder: Path) -> dict[str, Any]:
    path, ticket = folder / STATUS_FILE, folder / TICKET_FILE
    with hdf5.reading(path):
        status, written = json.loads(read_text(path)), path.stat().st_mtime
        died = status.get("host") == socket.gethostname() and not psutil.pid_exists(status["pid"])
        if status["state"] == "running" and (died or time.time() - written > SILENT_SECONDS):
            status["state"] = "stopped"
    if ticket.is_file() and status["state"] != "finished":
        status["job"] = f"{ticket.read_text().strip()}. Its log is {folder / JOB_LOG}."
        if status["state"] == "stopped" and ticket.stat().st_mtime >= written:  # The job has not begun.
            if _may_be_queued(folder):
                status["state"] = "queued"
            else:
                status["error"] = "The batch job was cancelled, or failed before the sweep began."
    return status


def _may_be_queued(folder: Path) -> bool:
    try:
        return bool(live_job(folder))
    except ClusterError:  # The queue cannot be asked from here.
        return True


def live_job(folder: Path) -> str | None:
    """The sweep's batch job, if its queue still has it."""
    if not (ticket := folder / TICKET_FILE).is_file():
        return None
    from gpsim.cluster.queues import Queue
    from gpsim.cluster.settings import read_cluster

    queue = Queue(read_cluster(folder / JOB_CLUSTER, None, None), ticket.parent)
    job = queue.job_id(ticket.read_text())
    return job if job and queue.holds(job) else None
