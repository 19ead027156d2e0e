"""One sweep on 1, 2 and 5 workers, and through seeded kills. All must write the same files.

python -m benchmarks.kills STORE [--kills N] [--seed N]
"""

import argparse
import random
import subprocess
import sys
import time
from collections import Counter
from filecmp import cmpfiles
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

EXPERIMENT = Path(__file__).parents[1] / "experiments/modality2011.yaml"


def start(arguments):
    return psutil.Popen(
        [sys.executable, "-m", "gpsim", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def harass(arguments, kills, pause, seed):
    """Run gpsim to its end through `kills` SIGKILLs, each up to `pause` seconds after a worker got busy."""
    draws, victims, client = random.Random(seed), Counter(), start(arguments)
    for victim in (["client", "worker"][(i + seed) % 2] for i in range(kills)):
        while not (busy := [child for child in client.children() if child.cpu_times().user > 1.5]):
            if client.poll() is not None:
                raise RuntimeError(
                    f"gpsim ended with status {client.returncode} after {victims.total()} kills"
                )
            time.sleep(0.05)
        time.sleep(draws.uniform(0, pause))
        victims[victim] += 1
        (client if victim == "client" else draws.choice(busy)).kill()
        if victim == "client":
            client.wait()
            client = start(arguments)
    if client.wait():
        raise RuntimeError(f"gpsim ended with status {client.returncode}")
    return victims


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name, workers, kills in (("1", 1, 0), ("2", 2, 0), ("5", 5, 0), ("killed", 2, options.kills)):
            first, folder, begun = Path(scratch, "1"), Path(scratch, name), time.perf_counter()
            arguments = [
                "sweep",
                EXPERIMENT,
                "-o",
                folder,
                f"--set=store={options.store}",
                f"--workers={workers}",
            ]
            victims = harass(arguments, kills, 2.5, options.seed)
            seconds = time.perf_counter() - begun
            files = [path.relative_to(first) for path in first.rglob("*.*") if path.suffix != ".sqlite"]
            files = [
                path for path in files if str(path) not in ("times.csv", "report.html")
            ]  # They hold times.
            same, different, missing = cmpfiles(first, folder, files, shallow=False)
            print(
                f"{workers} workers, kills {dict(victims)}: {seconds:.1f} s, "
                f"{len(same)} files the same, {len(different + missing)} not"
            )
            if different or missing:
                sys.exit(f"These differ: {different + missing}")


if __name__ == "__main__":
    main()
