"""The file through which `gpsim inspect` follows a sweep from another process or machine."""

import json
import time
from pathlib import Path
from typing import Any

from gpsim import hdf5
from gpsim.files import read_text, write_text
from gpsim.layout import JOB_LOG, STATUS_FILE, TICKET_FILE

REFRESH_SECONDS = 3
SILENT_SECONDS = 30  # A running sweep that has not written for this long was killed.


def write_status(folder: Path, status: dict[str, Any]) -> None:
    write_text(
        folder / STATUS_FILE, json.dumps({"kind": "sweep", **status}, indent=2, ensure_ascii=False) + "\n"
    )


def read_status(folder: Path) -> dict[str, Any]:
    path, ticket = folder / STATUS_FILE, folder / TICKET_FILE
    with hdf5.reading(path):
        status, written = json.loads(read_text(path)), path.stat().st_mtime
        if status["state"] == "running" and time.time() - written > SILENT_SECONDS:
            status["state"] = "stopped"
        if ticket.is_file() and status["state"] != "finished":
            status["job"] = f"{ticket.read_text().strip()}. Its log is {folder / JOB_LOG}."
            if status["state"] == "stopped" and ticket.stat().st_mtime >= written:
                status["state"] = "queued"
    return status
