"""With a real one-node Slurm."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gpsim.cluster import batch, submitting
from tests import toys
from tests.test_resume import LONG

SLURM = {"kind": "slurm", "workers": 2, "memory": "1GB", "interface": "lo"}
ENDLESS = LONG | {"seeds": list(range(5000))}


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
    """Ids by name, less its random end, and by state, of the queued and running ones by default."""
    command = ["squeue", "--noheader", "--format=%j %T %i", *(f"--states={state}" for state in states)]
    found = {}
    for name, state, number in map(str.split, subprocess.check_output(command, text=True).splitlines()):
        found.setdefault((name.rpartition("-")[0], state), []).append(number)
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


def test_slurm_runs_a_job_whose_submission_seemed_to_fail(slurm, gpsim, matrices, tmp_path, monkeypatch):
    """A wrapper prints a banner, and hides that each submission worked."""
    (wrapper := tmp_path / "bin/sbatch").parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\necho "Cluster 1"\n{shutil.which("sbatch")} >>{tmp_path}/tickets\nexit 1\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    toys.write_yaml("c.yaml", **SLURM | {"workers": 1, "directives": ["--mem-per-cpu=1G"]})
    assert "Trying again" in gpsim(f"train store.h5 -o run --cluster c.yaml {toys.QUICK}").err
    assert len(Path("tickets").read_text().splitlines()) == 1
    toys.until(lambda: not jobs(), 45)


def test_slurm_jobs_that_are_refused_or_fail_say_why(slurm, gpsim, matrices, monkeypatch):
    monkeypatch.setattr(batch, "ASK_SECONDS", 0.5)
    monkeypatch.setattr(submitting, "FIRST_PATIENCE", 1)
    for change, words in (
        ({"queue": "nowhere"}, ["sbatch refused", "partition"]),
        ({"interface": "ib9"}, ["ib9", "interface"]),
        ({"prologue": "exit 1"}, ["ended before", "gpsim-logs"]),
    ):
        toys.write_yaml("c.yaml", **SLURM | change)
        gpsim("train store.h5 -o run --cluster c.yaml", fails=words)
    toys.until(lambda: not jobs(), 45)
