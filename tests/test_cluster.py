"""With real Dask workers."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from gpsim.cluster import local_client
from tests import toys


def test_workers_change_nothing(gpsim, matrices, tmp_path):
    for workers in (1, 2):
        gpsim(f"train store.h5 -o run{workers} --workers {workers} {toys.QUICK}")
    for name in ("predictions.csv", "history.csv", "metrics.json", "model.h5"):
        assert (tmp_path / "run1" / name).read_bytes() == (tmp_path / "run2" / name).read_bytes()


def test_indexing_on_workers_equals_indexing_alone(gpsim, tmp_path, monkeypatch):
    toys.write_images(tmp_path / "images", 30)
    gpsim("index images -o alone.h5 --workers 1")
    environment = dict(os.environ)
    monkeypatch.setattr("gpsim.extraction.worth_starting", lambda _: 2)
    gpsim("index images -o spread.h5")
    assert (tmp_path / "alone.h5").read_bytes() == (tmp_path / "spread.h5").read_bytes()
    assert os.environ == environment


def test_workers_are_processes_that_listen_on_loopback_only():
    with local_client(2) as client:
        pids = {os.getpid(), *client.run(os.getpid).values()}
        sockets = [c for pid in pids for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"]
    assert len(pids) == 3
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, gpsim\n"
        "X = np.random.default_rng(0).random((30, 3))\n"
        "print(len(gpsim.GPSimClassifier(generations=2, n_jobs=2).fit(X, np.arange(30) % 2).formulas_))\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("2\n", "")


def test_one_worker_needs_no_cluster(matrices):
    result = toys.python(
        "import sys; from gpsim.cli import app\n"
        "app('train store.h5 -o run --workers 1'.split(), standalone_mode=False)\n"
        "assert not {'dask', 'distributed', 'sklearn'} & set(sys.modules)"
    )
    assert result.returncode == 0, result.stderr


def test_ctrl_c_stops_the_workers_quietly(matrices, tmp_path):
    line = "-m gpsim train store.h5 -o run --workers 2 --set generations=100000 --set population=1000"
    before = set(tmp_path.iterdir())
    process = psutil.Popen(
        [sys.executable, *line.split()],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )
    try:
        deadline = time.monotonic() + 120
        while sum(child.cpu_times().user for child in process.children()) < 5 and time.monotonic() < deadline:
            time.sleep(0.1)
        children = process.children()
        os.killpg(process.pid, signal.SIGINT)
        message = process.communicate(timeout=60)[1]  # It returns only once the workers are gone too.
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert len(children) >= 2
    assert (process.returncode, message.splitlines()[1:]) == (130, ["Interrupted."])
    assert set(tmp_path.iterdir()) == before
