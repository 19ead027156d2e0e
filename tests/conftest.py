import json
import locale
import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

from gpsim.cli import main
from gpsim.core.progress import log
from tests import toys

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def gpsim(tmp_path, monkeypatch, capsys):
    """Runs the command line in a scratch folder. With `fails`, expects status 2 and those words."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more, fails=()):
        monkeypatch.setattr(sys, "argv", ["gpsim", *command.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        log.handlers.clear()
        log.setLevel(0)
        result = Result(stop.value.code or 0, *capsys.readouterr())
        assert result.status == (2 if fails else 0), result.err
        for word in [fails] if isinstance(fails, str) else fails:
            assert word in result.err
        return result

    return run


@pytest.fixture
def matrices(gpsim, tmp_path):
    """items.csv, a.npy, b.npy and their store.h5 in the scratch folder; every fourth row is a test row."""
    distances, labels = toys.write_matrices(tmp_path)
    gpsim("index items.csv -o store.h5 --distances a=a.npy --distances b=b.npy")
    return distances, labels


@pytest.fixture
def images(gpsim, tmp_path):
    """The folder images/ with a subfolder per class."""
    return toys.write_images(tmp_path / "images")


@pytest.fixture
def processes(monkeypatch):
    """Has even a few images described by Dask workers, in several chunks, unless --workers is 1."""
    monkeypatch.setattr("gpsim.data.indexing.tasks.SECONDS_PER_IMAGE", 10)
    monkeypatch.setattr("gpsim.data.indexing.tasks.CHUNK", 7)
    monkeypatch.setattr("gpsim.cluster.settings.cores", lambda: 2)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    from tests.browser import chromium

    with chromium(tmp_path_factory.mktemp("downloads")) as opened:
        yield opened


@pytest.fixture
def start(matrices):
    """Starts gpsim as a process of its own, and kills what is left of it afterwards."""
    processes = []
    yield lambda command, **options: processes.append(toys.start(command, **options)) or processes[-1]
    for process in processes:
        with process:
            if process.poll() is None:
                process.kill()


@pytest.fixture(autouse=True)
def _same_locale():
    """SimpleITK's DICOM writer leaves the locale at C, and so later tests would read text as ASCII."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)
