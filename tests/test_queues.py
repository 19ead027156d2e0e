"""Every queue's job scripts, and a real one-node Slurm."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from gpsim.cluster import batch
from gpsim.cluster.queues import Queue, has_ended
from gpsim.cluster.settings import Cluster
from gpsim.cluster.workers import ClusterError
from tests import toys
from tests.test_resume import LONG

SLURM = {"kind": "slurm", "workers": 2, "memory": "1GB", "interface": "lo"}
ENDLESS = LONG | {"seeds": list(range(5000))}


@pytest.mark.parametrize(
    ("kind", "ticket", "lines"),
    [
        (
            "slurm",
            "Submitted batch job 42",
            "#SBATCH -p long;#SBATCH -A lab;#SBATCH -t 26:30:00;#SBATCH --extra",
        ),
        ("pbs", "42.server", "#PBS -q long;#PBS -A lab;#PBS -l walltime=26:30:00;#PBS --extra"),
        (
            "sge",
            'Your job 42 ("x") has been submitted',
            "#$ -q long;#$ -P lab;#$ -l h_rt=26:30:00;#$ --extra",
        ),
        (
            "lsf",
            "Job <42> is submitted to queue <long>.",
            '#BSUB -q long;#BSUB -P "lab";#BSUB -W 26:30;#BSUB --extra',
        ),
    ],
)
def test_job_scripts_speak_each_dialect_and_keep_paths_as_text(tmp_path, kind, ticket, lines):
    odd = tmp_path / "a b'$(touch ran)"
    odd.mkdir()
    cluster = Cluster(
        kind=kind,
        cores=4,
        memory="8GB",
        walltime="1-02:30:00",
        queue="long",
        account="lab",
        directives="--extra",
        prologue="echo first",
        python="echo",
    )
    queue = Queue(cluster, odd)
    worker = queue.worker_script("job1", "tls://127.0.0.1:1", [odd] * 3)
    client = queue.client_script(
        ["sweep", odd], *(odd / name for name in ("script", "log", "ticket", "work"))
    )
    for script in (worker, client):
        assert set(lines.split(";")) <= set(script.splitlines())
    printed = subprocess.run(["bash"], input=worker, text=True, capture_output=True, check=True).stdout
    assert all(words in printed for words in ("first\n", "--nthreads 1", "--nworkers 4", f"--tls-key {odd}"))
    subprocess.run(["bash"], input=client, text=True, check=True)
    assert (odd / "log").read_text() == f"first\n-P -m gpsim sweep {odd}\n"
    assert queue.job_id(ticket) == "42"


def test_jobs_that_a_queue_still_lists_are_known_to_have_ended():
    assert has_ended("42  ann  DONE  long  login1  node1  gpsim-worker")
    assert has_ended("42.server  gpsim-worker  ann  00:01:02 C long")
    assert not has_ended("42.server  gpsim-worker  ann  00:01:02 R long")


def test_jobs_follow_the_demand_up_to_the_limit(monkeypatch, tmp_path):
    live, ids = set(), iter("abcdefgh")

    def submit(_):
        if len(live) == 3:
            raise ClusterError("over the site's limit")
        live.add(name := next(ids))
        return name

    monkeypatch.setattr(batch, "Queue", lambda *_: Mock(submit=submit, cancel=live.difference_update))
    jobs = batch.Jobs("", [], Cluster(kind="pbs", workers=8, cores=2))
    for loads, waiting, expected in (({}, 0, ""), ({}, 3, "ab"), ({"job1-0": 1}, 99, "abc"), ({}, 0, "abc")):
        jobs.tend(loads, waiting)
        assert live == set(expected)
    monkeypatch.setattr(batch, "SPARE_SECONDS", 0)
    jobs.tend({"job1-0": 0, "job1-1": 0, "job3-0": 1}, 2)
    assert live == set("ac")  # The one that still queues goes first.
    jobs.close()
    assert not live


def test_a_missing_queue_and_a_local_submit_are_explained(gpsim, matrices, monkeypatch):
    toys.write_yaml("c.yaml", **SLURM)
    toys.write_yaml("e.yaml", **LONG)
    gpsim("sweep e.yaml -o out --submit", fails="needs a batch queue")
    gpsim("train store.h5 -o run --cluster c.yaml --workers 0", fails="--workers")
    monkeypatch.setenv("PATH", "")
    gpsim("train store.h5 -o run --cluster c.yaml", fails="Cannot run sbatch")


@pytest.fixture(scope="module")
def slurm():
    """A private one, never the site's."""
    if not os.environ.get("REQUIRE_SLURM"):
        if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
            pytest.skip("Slurm is not installed (Debian: slurm-wlm and munge)")
        if os.geteuid():
            pytest.skip("starting a private Slurm needs root")
    command = [Path(__file__).with_name("slurm.sh"), "sh", "-c", 'echo "$SLURM_CONF"; cat']
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as daemons,
        pytest.MonkeyPatch.context() as patch,
    ):
        configuration = daemons.stdout.readline().strip()
        assert configuration, "Slurm did not start"
        patch.setenv("SLURM_CONF", configuration)
        yield


def jobs(*states):
    """Ids by name and state, of the queued and running ones by default."""
    command = ["squeue", "--noheader", "--format=%j %T %i", *(f"--states={state}" for state in states)]
    found = {}
    for name, state, number in map(str.split, subprocess.check_output(command, text=True).splitlines()):
        found.setdefault((name, state), []).append(number)
    return found


def workers(folder):
    found = psutil.process_iter(["cmdline", "cwd"])
    return [
        p
        for p in found
        if p.info["cwd"] == str(folder) and "distributed.cli.dask_worker" in p.info["cmdline"]
    ]


def test_slurm_sweeps_outlast_their_shell_their_workers_and_their_own_wall_time(
    slurm, gpsim, matrices, tmp_path
):
    """Workers are frozen with work in hand, so that wall times bite on a short sweep."""
    cases = {"workers": {"walltime": "1m", "client_walltime": "10m"}, "client": {"client_walltime": "1m"}}
    toys.write_yaml("e.yaml", **LONG | {"seeds": list(range(80))})
    for name, times in cases.items():
        (folder := tmp_path / name).mkdir()
        toys.write_yaml(folder / "cluster.yaml", **SLURM | times | {"workers": 1})
        line = f"{sys.executable} -m gpsim sweep ../e.yaml -o out --submit --cluster cluster.yaml; sleep 999"
        with subprocess.Popen(
            ["bash", "-c", line], cwd=folder, stdout=subprocess.PIPE, start_new_session=True
        ) as shell:
            assert b"Submitted batch job" in shell.stdout.readline()
            os.killpg(shell.pid, signal.SIGKILL)
        toys.until(lambda folder=folder: toys.has_checkpoints(folder / "out"))
        for worker in workers(folder):
            for process in (worker, *worker.children()):
                process.suspend()
    gpsim("sweep e.yaml -o whole --workers 1")
    for name in cases:
        toys.until(lambda name=name: gpsim(f"inspect {name}/out --json").json["state"] == "finished", 300, 1)
        assert toys.contents(f"{name}/out") == toys.contents("whole")
    assert "a new job goes on" in Path("client/out/job/sweep.log").read_text()
    assert "a new job goes on" not in Path("workers/out/job/sweep.log").read_text()
    assert list(jobs("TIMEOUT")) == [("gpsim-worker", "TIMEOUT")]
    toys.until(lambda: not jobs(), 45)


def test_cancelling_a_slurm_sweep_leaves_no_job(slurm, gpsim, matrices, tmp_path):
    toys.write_yaml("c.yaml", **SLURM | {"workers": 20, "cores": 2, "directives": ["--cpus-per-task=8"]})
    toys.write_yaml("e.yaml", **ENDLESS)
    gpsim("sweep e.yaml -o out --submit --cluster c.yaml")
    gpsim("sweep e.yaml -o out --submit --cluster c.yaml", fails="already has the batch job")
    toys.until(lambda: toys.has_checkpoints("out"))
    assert len(jobs()["gpsim-worker", "PENDING"]) == 9
    ours = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(tmp_path)]
    assert {c.laddr.ip for p in ours for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    assert any(word.startswith("tls://127.0.0.1") for word in workers(tmp_path)[0].cmdline())
    subprocess.run(["scancel", *jobs()["gpsim-sweep", "RUNNING"]], check=True)
    toys.until(lambda: not jobs(), 45)
    assert gpsim("inspect out").out.startswith("Stopped")
    assert not list(Path("gpsim-logs").glob(".tls-*"))


def test_a_queued_sweep_keeps_its_experiment_and_is_missed_when_cancelled(slurm, gpsim, matrices):
    toys.write_yaml("c.yaml", **SLURM | {"directives": ["--hold"]})
    toys.write_yaml("e.yaml", **LONG)
    gpsim("sweep e.yaml -o out --submit --cluster c.yaml")
    assert gpsim("inspect out").out.startswith("Queued: 0 of 160")
    subprocess.run(["scancel", *jobs()["gpsim-sweep", "PENDING"]], check=True)
    assert "was cancelled" in gpsim("inspect out").out
    gpsim("sweep e.yaml -o out --set seeds=0")
    assert "Runs: 160" in gpsim("sweep out/job/experiment.yaml --dry-run").out


def test_ctrl_c_cancels_slurm_jobs_that_still_queue(slurm, start):
    toys.write_yaml("c.yaml", **SLURM | {"directives": ["--hold"]})
    process = start("train store.h5 -o run --cluster c.yaml")
    toys.until(jobs)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 130
    assert not jobs()


def test_slurm_jobs_that_are_refused_or_fail_say_why(slurm, gpsim, matrices, monkeypatch):
    monkeypatch.setattr(batch, "ASK_SECONDS", 0.5)
    for change, words in (
        ({"queue": "nowhere"}, ["sbatch refused", "partition"]),
        ({"interface": "ib9"}, ["ib9", "interface"]),
        ({"prologue": "exit 1"}, ["ended before", "gpsim-logs"]),
    ):
        toys.write_yaml("c.yaml", **SLURM | change)
        gpsim("train store.h5 -o run --cluster c.yaml", fails=words)
    toys.until(lambda: not jobs(), 45)
