"""Batch scripts are written here. dask-jobqueue writes the headers, and the user's directives overrule it."""

import shlex
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from math import ceil
from pathlib import Path
from types import ModuleType
from typing import Any

from gpsim.cluster import directives
from gpsim.cluster.local import ENVIRONMENT, OPTIONS
from gpsim.cluster.queues import Queue

PREFIXES = {"slurm": "#SBATCH ", "pbs": "#PBS ", "sge": "#$ ", "lsf": "#BSUB "}
HANDOVER_SECONDS = 300  # What a client's job keeps of its wall time, at most, to submit the next one.


def worker_script(queue: Queue, name: str, address: str, keys: Sequence[object]) -> str:
    """Return the script of a job that runs workers. `keys` are the TLS authority, certificate and key."""
    cluster = queue.cluster
    arguments = list(OPTIONS)
    for option, path in zip(("--tls-ca-file", "--tls-cert", "--tls-key"), keys, strict=True):
        arguments += [option, shlex.quote(str(path))]
    exports = [f"export {key}={value}" for key, value in ENVIRONMENT.items()]
    job = _job(
        queue,
        name,
        cores=cluster.cores,
        walltime=cluster.walltime,
        user_lines=cluster.directives,
        scheduler=address,
        python=f"{_python(queue)} -P",
        interface=cluster.interface,
        worker_extra_args=arguments,
        job_script_prologue=[_come_here(), *cluster.prologue, *exports],
    )
    return job.job_script()


def worker_name(job_name: str) -> str:
    """Return what a job calls its workers. If it has several, Dask adds a hyphen and a number."""
    return job_name.replace("-", "_")


def client_script(
    queue: Queue,
    name: str,
    command: Sequence[object],
    handover: Sequence[object],
    log: Path,
    work: Path,
    idle: int,
) -> str:
    """Return the script of a job that runs the module `command`, and `handover` if time runs out.

    `handover` also gets the seconds for which jobs have run without changing the file `work`.
    `idle` is that number so far.
    """
    cluster = queue.cluster
    python = _python(queue)
    lines: Sequence[str] | None = cluster.client_directives
    if lines is None:
        lines = directives.for_one_core(
            cluster.kind, cluster.directives, keep_time=not cluster.client_walltime
        )
    stated = directives.seconds(cluster.kind, directives.value_of(cluster.kind, lines, "time") or "")
    walltime = stated or cluster.client_walltime or cluster.walltime
    # Without this, SGE's qdel kills the job with no warning.
    extra_lines = ["-notify"] if cluster.kind == "sge" else []
    job = _job(queue, name, cores=1, walltime=walltime, user_lines=lines, extra_lines=extra_lines)
    allowed = int(walltime - min(walltime / 3, HANDOVER_SECONDS))
    prologue = "\n".join([_come_here(), *cluster.prologue])
    return f"""{job.shebang}
{job.job_header}
exec >>{shlex.quote(str(log))} 2>&1
trap '' USR1 USR2  # SGE's warnings would end gpsim before it has cancelled its workers.
{prologue}
started=$(mktemp)
trap 'rm -f "$started"' EXIT
left=$(({allowed} - SECONDS))
timeout $((left > 0 ? left : 1)) {python} -P -m {shlex.join(map(str, command))} &
client=$! cancelled=
# Some queues signal only this shell. It passes that on, and stays until gpsim has cancelled its workers.
trap 'cancelled=yes; kill $client' INT TERM USR2
status=0
wait $client || status=$?
if [ -n "$cancelled" ]; then
    until wait; do :; done
    exit 143
elif [ $status != 124 ]; then
    exit $status
fi
trap - INT TERM USR2
idle=$(({idle} + SECONDS))
if [ {shlex.quote(str(work))} -nt "$started" ]; then
    idle=0
fi
rm -f "$started"
{_come_here()}
exec {python} -P -m {shlex.join(map(str, handover))} $idle
"""


def _python(queue: Queue) -> str:
    return shlex.quote(queue.cluster.python or sys.executable)


def _come_here() -> str:
    return f"cd {shlex.quote(str(Path.cwd()))}"


def _jobqueue(kind: str) -> ModuleType:
    # On import, dask-jobqueue would make Ctrl-C an exit with status 0.
    interrupt = signal.getsignal(signal.SIGINT)
    module = import_module(f"dask_jobqueue.{kind}")
    if signal.getsignal(signal.SIGINT) is not interrupt:
        signal.signal(signal.SIGINT, interrupt)
    return module


def prepare(queue: Queue) -> None:
    """Import dask-jobqueue, which only the main thread may do, before another thread writes scripts."""
    _jobqueue(queue.cluster.kind)


def _job(
    queue: Queue,
    name: str,
    cores: int,
    walltime: float,
    user_lines: Sequence[str],
    extra_lines: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Return dask-jobqueue's job, whose header has its own lines, the `extra_lines` and the `user_lines`."""
    cluster = queue.cluster
    kind = cluster.kind
    minutes = ceil(walltime / 60)
    module = _jobqueue(kind)
    options["account" if kind in ("slurm", "pbs") else "project"] = cluster.account
    job = getattr(module, f"{kind.upper()}Job")(
        name=worker_name(name),
        job_name=name,
        cores=cores,
        processes=cores,
        memory=cluster.memory,
        walltime=f"{minutes // 60:02}:{minutes % 60:02}" + ("" if kind == "lsf" else ":00"),
        queue=cluster.queue,
        log_directory=".",  # No dialect can quote a path.
        **options,
    )
    lines = [line.removeprefix(PREFIXES[kind]) for line in job.job_header.splitlines()] + list(extra_lines)
    if kind == "sge":
        lines.append("-S /bin/bash")  # By default it ignores a script's first line, and runs csh.
    elif kind == "lsf":
        lines.append(_reservation(module, job.worker_memory))
    elif kind == "pbs" and _counts_nodes(queue, user_lines):
        memory = module.pbs_format_bytes_ceil(job.worker_memory).lower()
        lines = directives.without(kind, lines, ["-l select"])
        lines += [f"-l nodes=1:ppn={cores}", f"-l mem={memory}"]
    lines = [*directives.without(kind, lines, [*user_lines, *cluster.omit]), *user_lines]
    job.job_header = "\n".join(PREFIXES[kind] + line for line in lines)
    return job


def _reservation(lsf: ModuleType, memory: int) -> str:
    """Return the line that reserves memory in LSF.

    LSF's -M is only a limit. Without a reservation, it fills a node with more jobs than fit.
    """
    unit = lsf.lsf_detect_units()
    if unit == "kb":  # The site has set no unit. Limits are then in kB, but reservations in MB.
        unit = "mb"
    return f'-R "rusage[mem={lsf.lsf_format_bytes_ceil(memory, unit)}]"'


def _counts_nodes(queue: Queue, user_lines: Sequence[str]) -> bool:
    """Return whether a PBS header must ask for `nodes` in place of `select`.

    Torque has no `select`, and PBS refuses one beside a line that asks for cores or memory without it.
    """
    header = directives.parse("pbs", user_lines)
    sizes = [directive for directive in header if directive.subject in ("cores", "memory")]
    if sizes:
        return not any(size.line.startswith("-l select") for size in sizes)
    return queue.is_torque
