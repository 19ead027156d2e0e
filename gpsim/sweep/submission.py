"""A sweep whose client and scheduler are a batch job themselves, because login nodes kill long processes."""

from math import prod
from pathlib import Path

from descriptors import InputError
from gpsim import layout
from gpsim.cluster.queues import Queue
from gpsim.cluster.settings import Cluster
from gpsim.config import format_yaml
from gpsim.files import write_text
from gpsim.sweep.grid import Grid
from gpsim.sweep.runner import opened
from gpsim.sweep.status import live_job, write_status


def submit(plan: Grid, folder: Path, cluster: Cluster, force: bool) -> str:
    """Return what the user should know. The job reads copies of both files, so they are free to edit."""
    if cluster.kind == "local":
        raise InputError(
            "--submit needs a batch queue. Pass --cluster FILE, with kind slurm, pbs, sge or lsf."
        )
    home, queue = folder.absolute(), Queue(cluster, cluster.logs)
    if earlier := live_job(folder):
        raise InputError(
            f"{folder} already has the batch job {earlier}. Wait for it, "
            f"or run '{queue.cancel_command} {earlier}'."
        )
    experiment, place = home / layout.JOB_EXPERIMENT, home / layout.JOB_CLUSTER
    script = home / layout.JOB_SCRIPT
    with opened(plan, folder, force) as sweep:
        text = queue.client_script(
            ("sweep", experiment, "-o", home, "--cluster", place),
            script,
            log=home / layout.JOB_LOG,
            ticket=home / layout.TICKET_FILE,
            work=home / layout.CHECKPOINT_FILE,
        )
        write_text(experiment, plan.experiment.as_yaml())
        write_text(place, format_yaml(cluster.model_dump(mode="json", exclude_defaults=True)))
        write_text(script, text)
        job = queue.submit(text)
        write_status(folder, {"state": "stopped", "runs": prod(plan.shape), "done": sweep.done})
        write_text(folder / layout.TICKET_FILE, f"Submitted batch job {job}\n")
    return (
        f"Submitted batch job {job}. Follow it with 'gpsim inspect {folder}', "
        f"or cancel it with '{queue.cancel_command} {job}'."
    )
