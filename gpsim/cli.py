"""The command line. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import logging
import signal
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from descriptors import InputError
from gpsim import __version__, printing
from gpsim.annotate import cli as annotate
from gpsim.layout import REPORT_FILE
from gpsim.options import (
    Assignments,
    ClusterFile,
    Config,
    DaskWorkers,
    Distances,
    Features,
    Force,
    Json,
    ModelPath,
    Output,
    Preset,
    Questions,
    Scheduler,
    Similarities,
    StorePath,
    Thumbnails,
    Workers,
)
from gpsim.outputs import Export, Listing, check_output, choose, emit
from gpsim.progress import log

if TYPE_CHECKING:
    from gpsim.cluster.settings import Cluster

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(annotate.app, name="annotate")


class Format(StrEnum):
    csv = "csv"
    imageclef = "imageclef"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gpsim {__version__}")
        raise typer.Exit


@app.callback()
def _gpsim(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Evolve one readable formula per class over descriptor distances, and classify images with them."""


@app.command()
def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Keep the tiles, store and run here.")
    ] = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Run the whole job on a toy collection, with no network."""
    from gpsim import demo

    _print_run(*demo.run(output, _cluster(None, workers, None), force))
    print(f"\n{demo.ADVICE}")


@app.command()
def index(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE", help="A folder with a subfolder per class, or a table of items or CT cases."
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="STORE", help="The store to write or add to.")],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Lines of 'figure_id class' for a flat folder.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="FOLDER", help="More images, all of them test rows.")] = None,
    descriptors: Annotated[
        str | None, Option(metavar="NAMES", help="Sets, names or NAME=hf:MODEL, joined by commas; or none.")
    ] = None,
    features: Features = None,
    distances: Distances = None,
    similarities: Similarities = None,
    workers: DaskWorkers = None,
    cluster: ClusterFile = None,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Describe items and save their vectors and distances in a store."""
    from gpsim import api

    api.index(
        source,
        output,
        descriptors,
        labels=labels,
        test=test,
        features=features,
        distances=distances,
        similarities=similarities,
        workers=workers,
        cluster=cluster,
        scheduler=scheduler,
        force=force,
    )


@app.command("descriptors")
def list_descriptors(as_json: Json = False) -> None:
    """List the descriptors that 'index' can use, plug-ins included."""
    from descriptors.catalogue import as_text, catalogue

    _show(catalogue(), as_json, as_text)


@app.command()
def train(
    store: StorePath,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The folder to write.")],
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    seed: Annotated[int | None, Option(help="The seed of the evolution.", show_default="0")] = None,
    workers: DaskWorkers = None,
    cluster: ClusterFile = None,
    scheduler: Scheduler = None,
    thumbnails: Thumbnails = True,
    force: Force = False,
) -> None:
    """Evolve a formula for each class, and classify the test rows."""
    from gpsim.settings import read_settings

    settings = read_settings(
        preset, config, [*(assignments or []), *([] if seed is None else [f"seed={seed}"])]
    )
    from gpsim import Store, runs

    with Store(store) as opened:
        _print_run(
            *runs.run(opened, output, settings, _cluster(cluster, workers, scheduler), force, thumbnails)
        )
    log.info(f"Wrote {output}. Open {output / REPORT_FILE} in a browser.")


@app.command()
def sweep(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.yaml", help="A store and the settings to try.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The folder to write, or to go on in.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key or a setting. Repeats.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the runs, and estimate time and memory.")
    ] = False,
    submit: Annotated[bool, Option("--submit", help="Run as a batch job, and return at once.")] = False,
    workers: DaskWorkers = None,
    cluster: ClusterFile = None,
    scheduler: Scheduler = None,
    thumbnails: Thumbnails = True,
    force: Annotated[bool, Option("--force", help="Discard the folder's saved work.")] = False,
) -> None:
    """Try many settings, rank them on held-out rows, and test the best."""
    from gpsim import inspection
    from gpsim.sweep import probe, runner

    if submit and not cluster and Path("cluster.yaml").exists():
        cluster = Path("cluster.yaml")
    place = _cluster(cluster, workers, scheduler)
    with runner.planned(experiment, [*(assignments or []), *["thumbnails=false"] * (not thumbnails)]) as plan:
        if dry_run:
            print(printing.dry_run(probe.dry_run(plan, place)))
        elif not output:
            raise InputError("The sweep has no folder to write. Name one with -o DIR.")
        elif submit:
            from gpsim.sweep import submission

            print(submission.submit(plan, output, place, force))
        else:
            runner.run(plan, output, place, force)
            print(printing.summary(inspection.inspect(output)))
            log.info(f"Wrote {output}.")


@app.command()
def classify(
    model: ModelPath,
    inputs: Annotated[
        list[Path] | None, Argument(metavar="INPUT...", help="Images, folders, tables or a store.")
    ] = None,
    output: Output = None,
    form: Annotated[
        Format, Option("--format", case_sensitive=False, help="imageclef is 'id class score'.")
    ] = Format.csv,
    decision: Annotated[
        str | None, Option(metavar="RULE", help="stack or vote.", show_default="as trained")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Say why, in place of the table.")] = False,
    as_json: Annotated[bool, Option("--json", help="With --explain, print JSON.")] = False,
    features: Features = None,
    distances: Distances = None,
    similarities: Similarities = None,
    workers: DaskWorkers = None,
    cluster: ClusterFile = None,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Predict the class of new items."""
    from gpsim import classification, listings, load_model
    from gpsim.imports import parse_imports

    inputs, files = inputs or [], parse_imports(features, distances, similarities)
    check_output(output, force, model, *inputs, *(file.path for file in files))
    if (as_json and not explain) or (explain and form is not Format.csv):
        raise InputError("An explanation is text or --json, and predictions have a --format. Ask for one.")
    arguments = load_model(model).using(decision), inputs, files
    if not explain:
        predictions = classification.classify(*arguments, _cluster(cluster, workers, scheduler))
        text = predictions.csv() if form is Format.csv else predictions.imageclef()
    elif as_json or (output and output.suffix.lower() == ".json"):
        text = printing.format_json(classification.explain(*arguments, workers))
    else:
        text = "\n\n\n".join(map(listings.explanation, classification.explain(*arguments, workers))) + "\n"
    emit([text], output, force)


@app.command()
def search(
    model: ModelPath,
    queries: Annotated[
        list[Path] | None,
        Argument(metavar="QUERY...", help="Images, folders, tables, a store, or ids of --in."),
    ] = None,
    within: Annotated[
        Path | None, Option("--in", metavar="STORE", help="Where to search.", show_default="the references")
    ] = None,
    k: Annotated[int, Option("-k", min=1, help="Items to list for each query.")] = 10,
    label: Annotated[
        str | None,
        Option("--class", metavar="NAME", help="Whose formula ranks.", show_default="as predicted"),
    ] = None,
    output: Output = None,
    form: Annotated[
        Listing | None, Option("--format", case_sensitive=False, show_default="by the output's name")
    ] = None,
    as_json: Json = False,
    qrels: Annotated[Path | None, Option(metavar="FILE", help="Also write TREC's relevance file.")] = None,
    thumbnails: Thumbnails = True,
    features: Features = None,
    distances: Distances = None,
    similarities: Similarities = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """List the items nearest to a query, under the formula of its class."""
    from gpsim import listings, load_model, outputs, retrieval, trec
    from gpsim.imports import parse_imports

    queries, files = queries or [], parse_imports(features, distances, similarities)
    form = choose(Listing, form, as_json, output)
    for target in (output, qrels):
        check_output(target, force, model, within, *queries, *(file.path for file in files))
    if output and qrels and output.resolve() == qrels.resolve():
        raise InputError(f"{output} is named by both -o and --qrels. Give each a file of its own.")
    found = retrieval.search(
        load_model(model), queries, within, k, label, files, workers, form is Listing.trec
    )
    if qrels and not found.scored:
        raise InputError(
            f"There is nothing to write to {qrels}: no query has a class that the searched items have, and "
            "is new to the model. Give a table, a folder of classes or a store, with labelled test items."
        )
    emit(outputs.searched(found, form, thumbnails, workers), output, force)
    if qrels:
        emit(trec.qrels_lines(found), qrels, force)
    if verdict := listings.search_verdict(found.metrics):
        print(verdict, file=sys.stdout if output or form is Listing.table else sys.stderr)


@app.command()
def evaluate(
    predictions: Annotated[
        list[Path], Argument(metavar="PREDICTIONS...", help="CSV files, ImageCLEF run files or run folders.")
    ],
    truth: Annotated[
        Path, Option(metavar="FILE", help="True labels: a table, lines of 'id class', a folder or a store.")
    ],
    split: Annotated[str, Option(metavar="NAME", help="The column whose test rows are scored.")] = "split",
    questions: Questions = None,
    as_json: Json = False,
) -> None:
    """Score predictions against true labels, or answers against true answers.

    A missing prediction is wrong, and a missing answer lowers the completeness.
    """
    from gpsim.annotate import evaluation
    from gpsim.predictions import evaluate

    results = [
        evaluation.evaluate(path, truth, questions, split)
        if questions or evaluation.holds_answers(path, truth)
        else evaluate(path, truth, split)
        for path in predictions
    ]
    _show(
        results if len(results) > 1 else results[0],
        as_json,
        lambda _: "\n\n".join(map(printing.evaluation, results)),
    )


@app.command()
def score(
    store: StorePath,
    formula: Annotated[str, Option(metavar="TEXT", help="Such as 'bic * sqrt(las + htd)'.")],
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Give a formula's fitness for each class.

    It uses the training and validation rows that 'train' would.
    """
    from gpsim import Formula, Store, runs
    from gpsim.settings import read_settings

    parsed, settings = Formula.parse(formula), read_settings(preset, config, assignments or [])
    with Store(store) as opened:
        _show(runs.score(opened, parsed, settings), as_json, printing.fitness)


@app.command()
def inspect(
    path: Annotated[Path, Argument(metavar="MODEL|STORE|RUN|SWEEP")],
    labels: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="This class alone, with its tree and candidates. Repeats."),
    ] = None,
    output: Output = None,
    form: Annotated[
        Export | None,
        Option(
            "--format", case_sensitive=False, help="html is the report.", show_default="by the output's name"
        ),
    ] = None,
    as_json: Json = False,
    exact: Annotated[bool, Option("--exact", help="Show formulas as evolved, not simplified.")] = False,
    thumbnails: Thumbnails = True,
    force: Force = False,
) -> None:
    """Print or export a model's formulas, what a store holds, or a sweep's progress and ranking."""
    from gpsim import outputs

    form = choose(Export, form, as_json, output)
    check_output(output, force, path)
    emit([outputs.inspected(path, form, labels or [], exact, thumbnails)], output, force)


@app.command()
def edit(
    model: ModelPath,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model file to write.")],
    formulas: Annotated[
        list[str] | None, Option("--formula", metavar="CLASS=TEXT", help="A formula of your own. Repeats.")
    ] = None,
    candidates: Annotated[
        list[str] | None,
        Option("--candidate", metavar="CLASS=NUMBER", help="As 'inspect' lists them. Repeats."),
    ] = None,
    store: Annotated[
        Path | None, Option("--store", metavar="STORE", help="The training store.", show_default="the run's")
    ] = None,
    force: Force = False,
) -> None:
    """Make a model with other formulas for some classes."""
    from gpsim import editing, inspection, listings, load_model

    store = store or editing.training_store(model)
    check_output(output, force, model, store)
    chosen = editing.choices(old := load_model(model), formulas or [], candidates or [])
    new = editing.edit(old, chosen, store)
    new.save(output, force)
    print(listings.classes(inspection.describe_model(new, list(chosen)), exact=True))
    log.info(f"Wrote {output}.")


def _cluster(path: Path | None, workers: int | None, scheduler: str | None) -> "Cluster":
    from gpsim.cluster.settings import read_cluster

    return read_cluster(path, workers, scheduler)


def _print_run(model: Any, metrics: dict[str, Any]) -> None:
    from gpsim.inspection import describe_model

    print(printing.summary({**describe_model(model), "metrics": metrics}))


def _show(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    print(printing.format_json(result) if as_json else as_text(result) + "\n", end="")


def _stop(number: int, _: object) -> None:
    """Unwind as Ctrl-C does, saving work and cancelling jobs. A repeat must not cut that short."""
    signal.signal(number, lambda *_: None)
    sys.exit(128 + number)


def main() -> None:
    # The libraries leave many lasting objects, which the collector would search often, and again at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # Under nohup, a hang-up stays ignored.
            signal.signal(number, _stop)
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app(prog_name="gpsim")
    except SystemExit as stop:
        if isinstance(stop.code, int) and stop.code > 128:  # 130 is Typer's answer to Ctrl-C.
            print("Interrupted.", file=sys.stderr)
        raise
    except InputError as error:
        message = str(error)
    except OSError as error:
        cause = f"{error.filename or 'a file'}: {error.strerror or error}"
        message = f"Cannot use {cause}. Check the path and its permissions."
    except MemoryError:
        message = "The job does not fit in memory. Use fewer items or descriptors, or a larger machine."
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
