"""A sweep whose client and scheduler are a batch job themselves, because login nodes kill long processes."""

from pathlib import Path

from descriptors import InputError
from gpsim import layout
from gpsim.cluster.queues import Queue
from gpsim.cluster.settings import Cluster
from gpsim.config import format_yaml
from gpsim.files import write_text
from gpsim.sweep.plan import Plan
from gpsim.sweep.runner import opened


def submit(plan: Plan, folder: Path, cluster: Cluster, force: bool) -> str:
    """Return what the user should know. The job reads copies of both files, so they are free to edit."""
    if cluster.kind == "local":
        raise InputError(
            "--submit needs a batch queue. Pass --cluster FILE, with kind slurm, pbs, sge or lsf."
        )
    script, ticket, copy = (
        folder / name for name in (layout.JOB_SCRIPT, layout.TICKET_FILE, layout.JOB_CLUSTER)
    )
    queue = Queue(cluster, cluster.logs)
    if ticket.is_file() and (earlier := queue.job_id(ticket.read_text())) and queue.holds(earlier):
        raise InputError(
            f"{folder} already has the batch job {earlier}. Wait for it, "
            f"or run '{queue.cancel_command} {earlier}'."
        )
    with opened(plan, folder, force) as sweep:
        sweep.report("stopped")
        write_text(copy, format_yaml(cluster.model_dump(mode="json", exclude_defaults=True)))
        home = folder.absolute()
        arguments = "sweep", home / layout.EXPERIMENT_FILE, "-o", home, "--cluster", copy.absolute()
        text = queue.client_script(
            arguments, script, folder / layout.JOB_LOG, ticket, folder / layout.CHECKPOINT_FILE
        )
        write_text(script, text)
    job = queue.submit(text)
    write_text(ticket, f"Submitted batch job {job}\n")
    return (
        f"Submitted batch job {job}. Follow it with 'gpsim inspect {folder}', "
        f"or cancel it with '{queue.cancel_command} {job}'."
    )
