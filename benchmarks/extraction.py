"""Time each descriptor beside its plain reference, on one core.

python -m benchmarks.extraction LABELS.csv
"""

import argparse
import csv
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from descriptors.loading import load_image
from descriptors.registry import DESCRIPTORS, SETS
from gpsim.core.threads import blas
from tests.descriptors.references import REFERENCES


def images_from_arguments(description: str | None, default_count: int) -> list[np.ndarray]:
    """Images spread evenly over the table named on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("labels", type=Path, help="a CSV table with a `path` column")
    parser.add_argument("--images", type=int, default=default_count, help="at most this many (%(default)s)")
    arguments = parser.parse_args()
    with arguments.labels.open(encoding="utf-8-sig", newline="") as file:
        paths = [arguments.labels.parent / row["path"] for row in csv.DictReader(file)]
    count = min(arguments.images, len(paths))
    return [load_image(paths[i * len(paths) // count]) for i in range(count)]


def timed(function: Callable[..., np.ndarray], *arguments: object) -> tuple[float, np.ndarray]:
    """The processor time of a call in milliseconds, over all threads, and its result."""
    start = time.process_time()
    result = function(*arguments)
    return 1000 * (time.process_time() - start), result


def row(name: str, theirs: float, ours: float, error: float) -> str:
    return f"{name:<16}{theirs:>12.3f}{ours:>12.3f}{theirs / ours:>9.1f}x{error:>12.0e}"


def header(theirs: str) -> str:
    return f"{'':<16}{theirs:>12}{'gpsim':>12}{'speed-up':>10}{'difference':>12}"


def difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, relative to the largest expected value."""
    return float(np.abs(actual - expected).max() / (np.abs(expected).max() or 1))


def main() -> None:
    images = images_from_arguments(__doc__, 300)
    print(f"Milliseconds per image, over {len(images)} images\n{header('plain')}")
    # Once it has freed a large block, glibc keeps smaller ones. Otherwise page faults can double the
    # references' time, which would flatter gpsim.
    np.empty(30 << 20, np.uint8)
    blas().limit(limits=1)  # Idle BLAS threads spin, and would count as the next call's time.
    results = {}
    for descriptor in DESCRIPTORS.values():
        descriptor.extract(images[0])  # Compile. Filter caches still fill on the clock, as in a real run.
        theirs = ours = error = 0.0
        for image in images:  # In turns, so that both meet the same load on the machine.
            their_time, expected = timed(REFERENCES[descriptor.name], image)
            our_time, actual = timed(descriptor.extract, image)
            theirs += their_time / len(images)
            ours += our_time / len(images)
            error = max(error, difference(actual, expected))
        print(row(descriptor.name, theirs, ours, error))
        results[descriptor.name] = theirs, ours, error
    for title, names in ("all nine", SETS["paper"]), ("all", tuple(results)):
        their_times, our_times, errors = zip(*(results[name] for name in names), strict=True)
        print(row(title, sum(their_times), sum(our_times), max(errors)))


if __name__ == "__main__":
    main()
