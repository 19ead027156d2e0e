"""Job scripts and commands for Slurm, PBS, SGE and LSF. dask-jobqueue knows their dialects."""

import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from gpsim.cluster.local import ENVIRONMENT, OPTIONS
from gpsim.cluster.settings import Cluster
from gpsim.cluster.workers import ClusterError


class Dialect(NamedTuple):
    job: str  # dask-jobqueue's class.
    account: str  # What the job class calls it.
    status: str  # Prints a job that is queued or running.


DIALECTS = {
    "slurm": Dialect("SLURMJob", "account", "squeue --noheader --jobs"),
    "pbs": Dialect("PBSJob", "account", "qstat"),
    "sge": Dialect("SGEJob", "project", "qstat -j"),
    "lsf": Dialect("LSFJob", "project", "bjobs"),
}
# LSF and Torque go on listing a job for a while after its end.
has_ended = re.compile(r"\s(DONE|EXIT)\s|\d\d:\d\d\s+C\s").search


class Queue:
    def __init__(self, cluster: Cluster, folder: Path) -> None:
        """Jobs are submitted from `folder`, and write their logs there."""
        self._cluster, self._dialect, self.folder = cluster, DIALECTS[cluster.kind], folder
        # On import, dask-jobqueue would make Ctrl-C an exit with status 0.
        interrupt = signal.getsignal(signal.SIGINT)
        self._class = getattr(import_module(f"dask_jobqueue.{cluster.kind}"), self._dialect.job)
        signal.signal(signal.SIGINT, interrupt)
        self.cancel_command: str = self._class.cancel_command
        self._python = shlex.quote(cluster.python or sys.executable)
        self._prologue = [f"cd {shlex.quote(str(Path.cwd()))}", *cluster.prologue]

    def _job(self, job_name: str, cores: int, walltime: float, **options: Any) -> Any:
        cluster, minutes = self._cluster, ceil(walltime / 60)
        return self._class(
            job_name=job_name,
            cores=cores,
            processes=cores,
            memory=cluster.memory,
            walltime=f"{minutes // 60:02}:{minutes % 60:02}" + ("" if cluster.kind == "lsf" else ":00"),
            queue=cluster.queue,
            job_extra_directives=list(cluster.directives),
            log_directory=".",  # No dialect can quote a path.
            **{self._dialect.account: cluster.account},
            **options,
        )

    def worker_script(self, name: str, address: str, keys: Sequence[object]) -> str:
        """`keys` are the files of the TLS authority, certificate and key."""
        arguments = list(OPTIONS)
        for option, path in zip(("--tls-ca-file", "--tls-cert", "--tls-key"), keys, strict=True):
            arguments += [option, shlex.quote(str(path))]
        return self._job(
            "gpsim-worker",
            self._cluster.cores,
            self._cluster.walltime,
            scheduler=address,
            name=name,
            python=f"{self._python} -P",
            interface=self._cluster.interface,
            worker_extra_args=arguments,
            job_script_prologue=[*self._prologue, *(f"export {k}={v}" for k, v in ENVIRONMENT.items())],
        ).job_script()

    def client_script(
        self, arguments: Sequence[object], script: Path, log: Path, ticket: Path, work: Path
    ) -> str:
        """Runs gpsim, and is submitted again as `script` if time runs out while `work` is still changing."""
        walltime = self._cluster.client_walltime or self._cluster.walltime
        job = self._job("gpsim-sweep", 1, walltime, name="gpsim-sweep")
        script_, log_, ticket_, work_, folder = (
            shlex.quote(str(path)) for path in (script, log, ticket, work, self.folder)
        )
        prologue, command = "\n".join(self._prologue), shlex.join(map(str, arguments))
        return f"""{job.shebang}
{job.job_header}
exec >>{log_} 2>&1
trap : TERM  # If cancelled, stay until gpsim has cancelled its workers.
{prologue}
started=$(mktemp)
trap 'rm -f "$started"' EXIT
timeout $(({int(walltime - min(walltime / 3, 300))} - SECONDS)) {self._python} -P -m gpsim {command}
status=$?
if [ $status != 124 ]; then
    exit $status
elif [ {work_} -nt "$started" ]; then
    echo "The wall time is near, so a new job goes on from here."
    cd {folder} && {job.submit_command} <{script_} >{ticket_}
else
    echo "Error: No work was finished in a whole wall time. Raise client_walltime, and submit again."
    exit 2
fi
"""

    def submit(self, script: str) -> str:
        """The new job's id."""
        command = self._class.submit_command
        result = self._run(command, script)
        if result.returncode or not (number := self.job_id(result.stdout)):
            cause = " ".join((result.stderr or result.stdout).split())
            raise ClusterError(f"{command} refused a job: {cause}. Correct the cluster file.")
        return number

    def job_id(self, ticket: str) -> str | None:
        """From what the submit command printed."""
        found = re.search(self._class.job_id_regexp, ticket)
        return found["job_id"] if found else None

    def holds(self, job_id: str) -> bool:
        listing = self._run(f"{self._dialect.status} {job_id}").stdout
        return bool(listing.strip()) and not has_ended(listing)

    def cancel(self, job_ids: Sequence[str]) -> None:
        if job_ids:
            self._run(" ".join([self.cancel_command, *job_ids]))

    def _run(self, command: str, text: str = "") -> subprocess.CompletedProcess[str]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # In a session of its own, so that Ctrl-C cannot come between a submission and its id.
            return subprocess.run(
                command.split(),
                input=text,
                capture_output=True,
                text=True,
                cwd=self.folder,
                start_new_session=True,
            )
        except OSError as error:
            raise ClusterError(
                f"Cannot run {command.split()[0]} in {self.folder}: {error.strerror}. "
                f"Run gpsim on a node that can submit {self._cluster.kind} jobs, "
                "or correct kind and logs in the cluster file."
            ) from None
