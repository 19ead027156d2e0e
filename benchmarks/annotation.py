"""Annotation's accuracy over repeated 10-fold cross-validation, and the speed of its selection and forest.

    python -m benchmarks.annotation accuracy FOLDER [--repeats N] [--workers N] [--only masks|boxes|shuffled]
    python -m benchmarks.annotation selection
    python -m benchmarks.annotation forest FOLDER [--trees N...]

FOLDER holds cases.csv, answers.csv and questions.csv. With boxes, each mask gives way to its bounding box.
With shuffled answers, each repeat deals the rows of answers to other cases: a method that then beats the
commonest answer has a leak. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import gpsim
from descriptors.fitted import standard
from gpsim.annotate import jobs
from gpsim.annotate.cohort import read_cohort
from gpsim.annotate.scores import commonest, measure
from gpsim.annotate.settings import AnnotationSettings
from gpsim.cluster.settings import Cluster
from gpsim.cluster.starting import start_workers
from gpsim.data.reading.cases import BOX
from gpsim.data.reading.sources import read_source
from gpsim.data.reading.tables import write_csv
from gpsim.report.terminal import table

PAPER = "svm-linear", "svm-rbf", "retrieval", "retrieval-select"
FOREST, COMMONEST, TREES = "random forest", "commonest answer", 200
METHODS = [
    ("auto", 2),
    ("gp", 2),
    *((name, features) for name in (*PAPER, FOREST) for features in (1, 2)),
    (COMMONEST, 1),
]
CASES, VALUES, QUESTIONS = 50, 1446, 65  # The paper's size.
SAMPLED = 60  # Candidate features that scikit-learn's selector is timed on.
LEAST_SPEEDUP = 20


def write_boxes(source, target):
    import SimpleITK as sitk

    items, rows = read_source(source), []
    for case, group in zip(items.cases, items.groups, strict=True):
        voxels = np.argwhere(sitk.GetArrayFromImage(sitk.ReadImage(str(case.lesion))))[:, ::-1]
        rows.append((case.id, case.image.absolute(), group, *voxels.min(axis=0), *voxels.max(axis=0)))
    write_csv(target, ("id", "image", "group", *BOX), rows)
    return target


def answer(task):
    """Return one method's answers for one fold, and where the tie rule gave them."""
    name, job, queries = task
    if name not in (FOREST, COMMONEST):
        annotations = job.learn().annotate(queries)
        return annotations.answers, annotations.tied
    known, new = (np.hstack(list(families.values())) for families in (job.families, queries))
    answers = np.tile(commonest(job.questions, job.answers), (len(new), 1))
    if name == FOREST:
        state = standard.fit(known)
        known, new = (standard.transform(state, values) for values in (known, new))
        for column, given in enumerate(job.answers.T):
            if len(set(given) - {""}) > 1 and job.questions[column].kind != "number":
                model = RandomForestClassifier(TREES, random_state=job.settings.seed)
                answers[:, column] = model.fit(known[given != ""], given[given != ""]).predict(new)
    return answers, np.zeros(answers.shape, bool)


def cross_validate(cohort, repeat, workers):
    """Return each method's figures over one round of folds."""
    folds = [cohort.fold(number, repeat) for number in range(cohort.n_folds)]

    def tasks():
        for train, held in folds:
            for name, features in METHODS:
                method = "auto" if name in (FOREST, COMMONEST) else name
                settings = AnnotationSettings(method=method, feature_set=features, seed=repeat)
                families = cohort.families(cohort.views(settings), train)
                yield name, jobs.training(cohort, settings, families, train), jobs.rows_of(families, held)

    results = list(workers.map(answer, tasks()))
    truth = cohort.answers[np.concatenate([held for _, held in folds])]
    by_method = [
        list(map(np.vstack, zip(*results[i :: len(METHODS)], strict=True))) for i in range(len(METHODS))
    ]
    baseline = by_method[-1][0]
    baseline[:] = cohort.commonest
    return [measure(cohort.questions, truth, given, baseline, tied) for given, tied in by_method]


def shuffled(cohort, repeat):
    answers = cohort.answers.copy()
    answers[cohort.train] = np.random.default_rng(repeat).permutation(answers[cohort.train])
    return replace(cohort, answers=answers)


def report(condition, rounds):
    """Print the table, and return whether the condition's target is met."""

    def over_rounds(key):
        return np.array([[figures[key] for figures in by_method] for by_method in rounds])

    accuracy, balanced, ties = map(over_rounds, ("accuracy", "balanced_accuracy", "tie_share"))
    means = accuracy.mean(axis=0)
    spreads = accuracy.std(axis=0, ddof=min(1, len(rounds) - 1))
    beats = ((over_rounds("lead") > 0) & ~over_rounds("within_noise")).sum(axis=0)
    columns = means, spreads, balanced.mean(axis=0), ties.mean(axis=0), beats
    header = (
        "method",
        "set",
        "accuracy",
        "SD",
        "balanced",
        "tie rule",
        "repeats above the commonest, beyond noise",
    )
    print(f"\n{condition}, {len(rounds)} repeats\n")
    print(
        table(header, ((*method, *row) for method, *row in zip(METHODS, *columns, strict=True))), flush=True
    )
    if condition == "shuffled":
        return not beats.any()

    def mean_accuracy(question, method):
        return np.mean(
            [by_method[method]["questions"][question].get("accuracy", np.nan) for by_method in rounds]
        )

    rows = ((name, mean_accuracy(name, 0), mean_accuracy(name, -1)) for name in rounds[0][0]["questions"])
    print(f"\n{table(('question', 'auto', COMMONEST), rows)}", flush=True)
    return means[0] >= means[2:].max()


def accuracy(arguments):
    folder = arguments.folder
    met = {}
    with TemporaryDirectory() as scratch:
        for condition in [arguments.only] if arguments.only else ["masks", "boxes", "shuffled"]:
            source = folder / "cases.csv"
            if condition == "boxes":
                source = write_boxes(source, Path(scratch, "boxes.csv"))
            if not (path := Path(scratch, f"{source.stem}.h5")).exists():
                gpsim.index(source, path, workers=arguments.workers)
            with (
                gpsim.Store(path) as store,
                start_workers(Cluster(workers=arguments.workers), 1e3) as workers,
            ):
                cohort = read_cohort(store, folder / "answers.csv", folder / "questions.csv")
                rounds = [
                    cross_validate(
                        shuffled(cohort, repeat) if condition == "shuffled" else cohort, repeat, workers
                    )
                    for repeat in range(arguments.repeats)
                ]
            met[condition] = report(condition, rounds)
    print("\n" + ", ".join(f"{condition}: {'met' if ok else 'MISSED'}" for condition, ok in met.items()))
    return all(met.values())


def selection(_):
    """Time forward selection. scikit-learn would take hours, so its time is scaled up from a sample."""
    random = np.random.default_rng(0)
    values = random.normal(size=(CASES, VALUES))
    signals = values[:, random.integers(VALUES, size=(3, QUESTIONS))].sum(axis=1)
    answers = np.digitize(signals + random.normal(size=signals.shape), [-1.5, 1.5])
    annotator = gpsim.RetrievalAnnotator(select=True)
    annotator.fit(values[:, :20], answers[:, :1])  # Compiles.
    start = time.perf_counter()
    chosen = annotator.fit(values, answers).selected_.values()
    ours = time.perf_counter() - start
    # The last round of a search finds nothing better.
    rounds = [min(len(features) + 1, annotator.max_features) for features in chosen]
    candidates = sum(VALUES - done for count in rounds for done in range(count))
    print(
        f"gpsim: {ours:.2f} s for {QUESTIONS} questions, {sum(rounds)} rounds and {candidates:,} candidates."
    )
    speedups = []
    for name, folds in (("the same leave-one-out", LeaveOneOut()), ("its default 5 folds", 5)):
        vote = KNeighborsClassifier(annotator.k, weights="distance", algorithm="brute")
        start = time.perf_counter()
        SequentialFeatureSelector(vote, n_features_to_select=1, cv=folds).fit(
            values[:, :SAMPLED], answers[:, 0]
        )
        theirs = (time.perf_counter() - start) / SAMPLED * candidates
        speedups.append(theirs / ours)
        print(
            f"SequentialFeatureSelector with {name}: {theirs:,.0f} s, estimated from {SAMPLED} candidates. "
            f"gpsim is {theirs / ours:,.0f} times as fast."
        )
    return min(speedups) >= LEAST_SPEEDUP


def cpu_seconds(command, cache):
    """Run a Python command with this folder for compiled code, and return the CPU time that it took."""
    before = os.times()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    subprocess.run([sys.executable, *map(str, command)], env=environment, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def time_forest(program, folder, store, scratch):
    """Return the CPU seconds of train, cold and warm, then those of predict, and the run's accuracy."""
    run = scratch / "run"
    answers = "--answers", folder / "answers.csv", "--questions", folder / "questions.csv"
    commands = {"train": [store, *answers, "-o", run, "--force"], "predict": [run, store]}
    seconds = [
        cpu_seconds([*program, "annotate", name, *arguments, "--workers", 1], cache=scratch / name)
        for name, arguments in commands.items()
        for _ in ("cold", "warm")
    ]
    return *seconds, json.loads((run / "metrics.json").read_text(encoding="utf-8"))["accuracy"]


def forest(arguments):
    """Time whole commands with gpsim's forest and with scikit-learn's. A cold one must compile first."""
    programs = {"gpsim": ["-m", "gpsim"]}
    for count in arguments.trees:
        programs[f"scikit-learn, {count} trees"] = ["-m", "benchmarks.extra_trees", count]
    rows = []
    with TemporaryDirectory() as scratch:
        store = Path(scratch, "cases.h5")
        gpsim.index(arguments.folder / "cases.csv", store)
        for name, program in programs.items():
            with TemporaryDirectory() as outputs:
                rows.append((name, *time_forest(program, arguments.folder, store, Path(outputs))))
    print("CPU seconds of gpsim annotate, on one worker\n")
    print(table(("forest", "train, cold", "train, warm", "predict, cold", "predict, warm", "accuracy"), rows))
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("selection").set_defaults(run=selection)
    timing = commands.add_parser("forest")
    timing.set_defaults(run=forest)
    timing.add_argument("folder", type=Path)
    timing.add_argument(
        "--trees", type=int, nargs="+", default=[30, 100, 300], help="of scikit-learn's forests"
    )
    scoring = commands.add_parser("accuracy")
    scoring.set_defaults(run=accuracy)
    scoring.add_argument("folder", type=Path)
    scoring.add_argument("--repeats", type=int, default=3)
    scoring.add_argument("--workers", type=int)
    scoring.add_argument("--only", choices=["masks", "boxes", "shuffled"])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        sys.exit(not arguments.run(arguments))


if __name__ == "__main__":
    main()
