"""Wall time and peak memory of each command, as a user runs it.

    python -m benchmarks.commands LABELS.csv

The first row starts from an empty kernel cache. Memory is the sum over a command's processes.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

from gpsim.reading.sources import from_table
from gpsim.report.printing import table

LONG = "--preset paper --set population=1000 --set generations=50"
COMMANDS = [
    "demo",
    "demo",
    "--help",
    "index LABELS -o store.h5 --descriptors paper",
    "train store.h5 -o paper --preset paper",
    f"train store.h5 -o long {LONG} --workers 2",
    "index LABELS -o default.h5",
    "train default.h5 -o run",
    "classify run IMAGE",
    "classify run default.h5",
    "score store.h5 --formula bic+las",
    "evaluate run --truth store.h5",
    "inspect run",
]


def measure(words, folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
    with TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, "-m", "gpsim", *words],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
                )
            time.sleep(0.02)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
        return f"{time.perf_counter() - start:.2f}", round(peak / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labels", type=Path)
    labels = parser.parse_args().labels.resolve()
    paths = {"LABELS": labels, "IMAGE": from_table(labels).paths[0]}
    with TemporaryDirectory() as folder:
        rows = [
            (line, *measure([paths.get(word, word) for word in line.split()], folder)) for line in COMMANDS
        ]
    print(table(("gpsim", "seconds", "peak MB"), rows))


if __name__ == "__main__":
    main()
