"""What a task costs the client and scheduler, and from that a projection of how many workers they can feed.

    python -m benchmarks.tasks STORE [--tasks N]

Both share one process, so N workers on tasks of T seconds, each of which costs that process c seconds, run
at an efficiency of at most T / (N c). The network, the disk and each worker's heartbeat are not modelled.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from gpsim.cluster.checkpoints import Checkpoints, open_checkpoints
from gpsim.cluster.settings import Cluster
from gpsim.cluster.starting import start_workers
from gpsim.cluster.work import Work
from gpsim.cluster.workers import HERE, Shared
from gpsim.core.progress import Progress
from gpsim.data.store import Store
from gpsim.report.terminal import table
from gpsim.sweeps.classification import trials
from gpsim.sweeps.classification.plan import ClassificationPlan
from gpsim.sweeps.experiment import Experiment
from gpsim.sweeps.results import Results

EFFICIENCY = 0.8


@dataclass(frozen=True)
class Replay(trials.EvolutionTrial):
    """Travels as a real trial does, and returns a real trial's output at once."""

    output: Shared

    def __call__(self, work):
        figures, checkpoints = self.output.value
        work.saved.save({(self.reads[0], part): value for (_, part), value in checkpoints.items()})
        return figures


def real_trial(plan):
    trial = next(trials.trials(plan, lambda _: True))
    for _ in range(2):  # The first loads the kernel.
        saved, start = Checkpoints(), time.perf_counter()
        figures = trial(Work(HERE, saved, Progress(0)))
    return time.perf_counter() - start, Shared((figures, saved.added))


def replay(plan, output, pool):
    """This process's seconds for the whole search, and its memory in MB after each tenth."""
    memory, count = [], len(plan.experiment.seeds)

    def replays(results):
        for i, trial in enumerate(trials.trials(plan, results.lacks), 1):
            if i % (count // 10) == 0:
                memory.append(psutil.Process().memory_info().rss / 1e6)
            yield Replay(**vars(trial), output=output)

    with TemporaryDirectory() as scratch, open_checkpoints(Path(scratch), {}, False) as saved:
        results = Results(plan, saved)
        work, start = Work(pool, saved, Progress(trials.seconds(plan, results.lacks))), time.process_time()
        results.gather(replays(results), work)
        assert not results.failed
        return time.process_time() - start, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--tasks", type=int, default=10_000)
    options = parser.parse_args()
    count = options.tasks
    with Store(options.store) as store, start_workers(Cluster(workers=2), 0) as pool:
        plan = ClassificationPlan(
            Experiment(store=options.store, preset="paper", grid={"k": [1, 3, 5]}, seeds=range(count)), store
        )
        seconds, output = real_trial(plan)
        list(pool.map(abs, range(100)))
        start = time.process_time()
        list(pool.map(abs, range(count)))
        bare = (time.process_time() - start) / count
        cost, memory = replay(plan, output, pool)
    cases = [
        ("a task for each class, unbatched", bare, seconds / len(output.value[1])),
        ("a sweep's trials, batched and saved", cost / count, seconds),
    ]
    rows = ((name, f"{c * 1e3:.2f}", f"{t * 1e3:.0f}", int(t / c / EFFICIENCY)) for name, c, t in cases)
    print(table(("case", "cost, ms", "work, ms", f"workers at {EFFICIENCY:.0%} (projected)"), rows))
    print(f"Client's MB after each tenth of {3 * count:,} runs:", *map(round, memory))


if __name__ == "__main__":
    main()
