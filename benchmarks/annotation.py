"""Annotation's accuracy over repeated 10-fold cross-validation, and the speed of its forward selection.

    python -m benchmarks.annotation accuracy FOLDER [--repeats N] [--workers N] [--only masks|boxes|shuffled]
    python -m benchmarks.annotation selection

FOLDER holds cases.csv, answers.csv and questions.csv. With boxes, each mask gives way to its bounding box.
With shuffled answers, each repeat deals the rows of answers to other cases: a method that then beats the
commonest answer has a leak. The exit status is 1 if a target is missed.
"""

import argparse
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
from gpsim.report.printing import table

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
    """One method's answers for one fold, and where the tie rule gave them."""
    name, job, queries = task
    if name not in (FOREST, COMMONEST):
        annotations = job.learn().annotate(queries)
        return annotations.answers, annotations.tied
    known, new = (np.hstack(list(families.values())) for families in (job.families, queries))
    answers = np.tile(commonest(job.questions, job.answers), (len(new), 1))
    if name == FOREST:
        state = standard.fit(known)
        known, new = (standard.transform(state, values) for values in (known, new))
        for column, own in enumerate(job.answers.T):
            if len(set(own) - {""}) > 1 and job.questions[column].kind != "number":
                forest = RandomForestClassifier(TREES, random_state=job.settings.seed)
                answers[:, column] = forest.fit(known[own != ""], own[own != ""]).predict(new)
    return answers, np.zeros(answers.shape, bool)


def cross_validate(cohort, repeat, workers):
    """Each method's figures over one round of folds."""
    folds = [cohort.fold(number, repeat) for number in range(cohort.n_folds)]

    def tasks():
        for train, held in folds:
            for name, features in METHODS:
                method = "auto" if name in (FOREST, COMMONEST) else name
                settings = AnnotationSettings(method=method, feature_set=features, seed=repeat)
                families = cohort.families(cohort.views(settings), train)
                yield name, jobs.training(cohort, settings, families, train), jobs.rows_of(families, held)

    results, rows = list(workers.map(answer, tasks())), np.concatenate([held for _, held in folds])
    found = [list(map(np.vstack, zip(*results[i :: len(METHODS)], strict=True))) for i in range(len(METHODS))]
    found[-1][0][:] = cohort.commonest
    truth, baseline = cohort.answers[rows], found[-1][0]
    return [measure(cohort.questions, truth, given, baseline, tied) for given, tied in found]


def shuffled(cohort, repeat):
    answers = cohort.answers.copy()
    answers[cohort.train] = np.random.default_rng(repeat).permutation(answers[cohort.train])
    return replace(cohort, answers=answers)


def report(condition, rounds):
    """Prints the table, and returns whether the condition's target is met."""

    def over_rounds(key):
        return np.array([[figures[key] for figures in own] for own in rounds])

    accuracy, balanced, ties = map(over_rounds, ("accuracy", "balanced_accuracy", "tie_share"))
    means, spreads = accuracy.mean(axis=0), accuracy.std(axis=0, ddof=min(1, len(rounds) - 1))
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
    names = list(rounds[0][0]["questions"])
    rows = (
        (
            name,
            *(
                np.mean([own[i]["questions"][name].get("accuracy", np.nan) for own in rounds])
                for i in (0, -1)
            ),
        )
        for name in names
    )
    print(f"\n{table(('question', 'auto', COMMONEST), rows)}", flush=True)
    return means[0] >= means[2:].max()


def accuracy(arguments):
    folder, met = arguments.folder, {}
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
    """scikit-learn would take hours, so it is timed on some candidates and scaled to the same search."""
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
    rounds = [min(len(own) + 1, annotator.max_features) for own in chosen]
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("selection").set_defaults(run=selection)
    own = commands.add_parser("accuracy")
    own.set_defaults(run=accuracy)
    own.add_argument("folder", type=Path)
    own.add_argument("--repeats", type=int, default=3)
    own.add_argument("--workers", type=int)
    own.add_argument("--only", choices=["masks", "boxes", "shuffled"])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        sys.exit(not arguments.run(arguments))


if __name__ == "__main__":
    main()
