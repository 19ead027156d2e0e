"""The command that runs a sweep."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from descriptors import InputError
from gpsim.cli.options import ClusterFile, DaskWorkers, Scheduler, cluster_of, with_flags
from gpsim.core.progress import log
from gpsim.report import printing

app = typer.Typer()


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
    from gpsim.api.sweeping import planned
    from gpsim.report import inspection
    from gpsim.sweeps import probe, runner

    if submit and not cluster and Path("cluster.yaml").exists():
        cluster = Path("cluster.yaml")
    place = cluster_of(cluster, workers, scheduler)
    with planned(experiment, with_flags(assignments, thumbnails=thumbnails)) as (task, plan):
        if dry_run:
            print(printing.dry_run(probe.dry_run(task, plan, place)))
        elif not output:
            raise InputError("The sweep has no folder to write. Name one with -o DIR.")
        elif submit:
            from gpsim.sweeps import submission

            print(submission.submit(task, plan, output, place, force))
        else:
            runner.run(task, plan, output, place, force)
            print(inspection.inspect(output).text())
            log.info(f"Wrote {output}.")
