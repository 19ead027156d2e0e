"""The arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from gpsim.cluster.settings import Cluster

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file or a run folder.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
]
Thumbnails = Annotated[bool, Option(help="Put small copies of the images into reports.")]
RunFolder = Annotated[Path, Option("--output", "-o", metavar="RUN", help="The folder to write.")]
StorePath = Annotated[Path, Argument(metavar="STORE", help="A file made by 'gpsim index'.")]
Workers = Annotated[int | None, Option(min=1, help="Cores to use.", show_default="all")]
DaskWorkers = Annotated[
    int | None, Option("--workers", min=1, help="Workers to start.", show_default="all cores, for a long job")
]
ClusterFile = Annotated[
    Path | None, Option("--cluster", metavar="FILE", help="Run on the cluster that this YAML file describes.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on an existing Dask scheduler.")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Preset = Annotated[str | None, Option(metavar="NAME", help="default or paper.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings in YAML.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeats.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=HEADER",
        help="The column, or the level of folders, that is the id, path, label, group, split or text; "
        "ROLE= for none. Repeats.",
    ),
]
Features = Annotated[
    list[str] | None,
    Option(metavar="NAME=FILE[:METRIC]", help="A table or array of features. Repeats."),
]
Distances = Annotated[
    list[str] | None,
    Option(metavar="NAME=FILE[:VARIABLE]", help="A distance matrix. Repeats."),
]
Similarities = Annotated[
    list[str] | None, Option(metavar="NAME=FILE[:VARIABLE]", help="A similarity matrix. Repeats.")
]
Questions = Annotated[
    Path | None,
    Option(metavar="FILE", help="The questions' labels, order and kind.", show_default="inferred"),
]


def cluster_of(path: Path | None, workers: int | None, scheduler: str | None) -> "Cluster":
    """Return the cluster that the options describe."""
    from gpsim.cluster.settings import read_cluster

    return read_cluster(path, workers, scheduler)


def with_flags(assignments: list[str] | None, **flags: object) -> list[str]:
    """Return the values of `--set`, and after them the flags that are short for a setting."""
    return [*(assignments or []), *(f"{key}={value}" for key, value in flags.items() if value is not None)]
