"""The command line's flags and `cluster.yaml` say where work runs. See docs/clusters.md."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, FilePath, PlainSerializer

from descriptors import InputError
from gpsim.core.config import Lower, build, listed, naming, read_yaml
from gpsim.core.threads import cores

SECONDS_TO_START = 3  # Roughly: a worker has to import the libraries and load the kernels.
PATIENCE = 15 * 60
QUEUE_PATIENCE = 24 * 3600
UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> float:
    """Return a duration in seconds.

    A bare number or two fields would mean something else to each queue, and are refused.
    """
    text = str(value).strip().lower()
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        return sum(int(n or 0) * UNITS[unit] for n, unit in zip(clock.groups(), "dhms", strict=True))
    if amount := re.fullmatch(rf"(\d+(?:\.\d+)?) ?({'|'.join(UNITS)})", text):
        return float(amount[1]) * UNITS[amount[2]]
    raise ValueError("Write hours:minutes:seconds, or a number and a unit, as in 90s, 30m or 12h")


def _at_least_a_minute(seconds: float) -> float:
    if seconds < 60:
        raise ValueError("A job needs at least a minute")
    return seconds


def _address(text: str) -> str:
    if "://" in text and not text.startswith(("tcp://", "tls://", "ucx://")):
        raise ValueError(
            "Give the address that the scheduler prints, as in tcp://HOST:8786, not its dashboard's"
        )
    return text


def _memory(value: Any) -> str:
    if re.fullmatch(r"\d+(\.\d+)? ?[KMGT](i?B)?", str(value), re.IGNORECASE):
        return str(value)
    raise ValueError("Write a number and a unit, as in 4GB")


Duration = Annotated[float, BeforeValidator(_seconds), PlainSerializer(lambda value: f"{value:.0f}s")]
Walltime = Annotated[Duration, AfterValidator(_at_least_a_minute)]
Lines = Annotated[tuple[str, ...], BeforeValidator(listed)]


class Tls(BaseModel):
    """These files let the scheduler, its workers and the client trust each other."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ca: FilePath
    cert: FilePath
    key: FilePath


class Cluster(BaseModel):
    """A cluster says where the workers run, and what to ask of a batch queue for them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Annotated[Literal["local", "slurm", "pbs", "sge", "lsf"], Lower] = "local"
    workers: int | None = Field(None, ge=1, le=10_000)
    scheduler: Annotated[str, AfterValidator(_address)] | None = None
    tls: Tls | None = None
    wait: Duration | None = None
    cores: int = Field(1, ge=1)
    memory: Annotated[str, BeforeValidator(_memory)] | None = None
    walltime: Walltime = 3600
    client_walltime: Walltime | None = None
    queue: str | None = None
    account: str | None = None
    interface: str | None = None
    python: str | None = None
    prologue: Lines = ()
    directives: Lines = ()
    client_directives: Lines | None = None
    omit: Lines = ()
    logs: Path = Path("gpsim-logs")
    client: Any = Field(None, exclude=True)  # A Dask client of the caller's own.

    @property
    def is_local(self) -> bool:
        """Return whether the workers are processes that gpsim starts on this machine."""
        return self.kind == "local" and not self.scheduler and self.client is None

    @property
    def patience(self) -> float:
        """Return how many seconds to go without any worker before stopping."""
        uses_queue = self.kind != "local" and not self.scheduler and self.client is None
        return self.wait or (QUEUE_PATIENCE if uses_queue else PATIENCE)

    @property
    def threads(self) -> int | None:
        """Return the threads for the part of a job that stays in this process. None is all cores."""
        return self.workers if self.is_local else None

    def processes(self, seconds: float) -> int:
        """Return the workers asked for, or else as many local ones as a job of this length repays."""
        return self.workers or max(1, min(cores(), int(seconds / SECONDS_TO_START)))


def read_cluster(path: Path | None, workers: int | None, scheduler: str | None) -> Cluster:
    """Return the cluster that a file and the flags describe.

    The flags win over the file. Paths in the file are relative to it.
    """
    flags = {key: value for key, value in {"workers": workers, "scheduler": scheduler}.items() if value}
    if not path:
        return build(Cluster, flags, "option")
    content = {key: value for key, value in read_yaml(path).items() if value is not None}
    content.setdefault("logs", Cluster().logs)
    content["logs"] = _beside(path, content["logs"])
    if isinstance(tls := content.get("tls"), dict):
        for key in tls.keys() & Tls.model_fields.keys():
            tls[key] = _beside(path, tls[key])
    with naming(path):
        cluster = build(Cluster, content | flags, "key")
        for key in ("queue", "walltime"):
            if cluster.is_local and key in content:
                raise InputError(f"It has a {key}, but its kind is local. Make that slurm, pbs, sge or lsf.")
        if cluster.kind != "local" and not cluster.scheduler and not (cluster.workers and cluster.memory):
            raise InputError(
                "A batch queue needs workers (the most to run at once) and memory (for each job). "
                "Add both, as in 'workers: 100' and 'memory: 4GB'."
            )
    return cluster


def _beside(file: Path, path: object) -> Path:
    """Return a path that a file names, taking a relative one from that file's folder."""
    return file.absolute().parent / Path(str(path)).expanduser()
