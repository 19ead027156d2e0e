"""The commands that make stores, runs and sweeps."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from descriptors import InputError
from gpsim.cli.options import (
    Assignments,
    ClusterFile,
    Columns,
    Config,
    DaskWorkers,
    Distances,
    Features,
    Force,
    Json,
    Preset,
    RunFolder,
    Scheduler,
    Similarities,
    StorePath,
    Thumbnails,
    Workers,
    cluster_of,
    with_flags,
)
from gpsim.cli.outputs import show
from gpsim.core.layout import REPORT_FILE
from gpsim.core.progress import log
from gpsim.report import printing

if TYPE_CHECKING:
    from gpsim.training.run import Run

app = typer.Typer()


@app.command()
def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Keep the tiles, store and run here.")
    ] = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Run the whole job on a toy collection, with no network."""
    from gpsim.cli import demo

    _print_run(demo.run(output, cluster_of(None, workers, None), force))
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
    columns: Columns = None,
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
    from gpsim.data.reading.roles import parse_roles

    api.index(
        source,
        output,
        descriptors,
        labels=labels,
        test=test,
        columns=parse_roles(columns),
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

    show(catalogue(), as_json, as_text)


@app.command()
def train(
    store: StorePath,
    output: RunFolder,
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
    from gpsim.model.settings import read_settings

    settings = read_settings(preset, config, with_flags(assignments, seed=seed))
    # Only now, so that a wrong setting is refused at once.
    from gpsim import Store
    from gpsim.report.run import pages
    from gpsim.training.running import train_store

    place = cluster_of(cluster, workers, scheduler)
    with Store(store) as opened:
        render = partial(pages, thumbnails=thumbnails, workers=place.threads)
        _print_run(train_store(opened, settings, place, output, force, render))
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
    thumbnails: Annotated[
        bool | None, Option(help="Put small copies of the images into reports.", show_default="the file's")
    ] = None,
    force: Annotated[bool, Option("--force", help="Discard the folder's saved work.")] = False,
) -> None:
    """Try many settings, rank them on held-out rows, and test the best."""
    from gpsim.report import inspection
    from gpsim.sweeps import probe, runner

    if submit and not cluster and Path("cluster.yaml").exists():
        cluster = Path("cluster.yaml")
    place = cluster_of(cluster, workers, scheduler)
    with runner.planned(experiment, with_flags(assignments, thumbnails=thumbnails)) as plan:
        if dry_run:
            print(printing.dry_run(probe.dry_run(plan, place)))
        elif not output:
            raise InputError("The sweep has no folder to write. Name one with -o DIR.")
        elif submit:
            from gpsim.sweeps import submission

            print(submission.submit(plan, output, place, force))
        else:
            runner.run(plan, output, place, force)
            print(printing.summary(inspection.inspect(output)))
            log.info(f"Wrote {output}.")


def _print_run(run: "Run") -> None:
    from gpsim.report.inspection import describe_model

    print(printing.summary({**describe_model(run.model), "metrics": run.metrics}))
