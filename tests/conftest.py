import os
import shutil
import sys
import sysconfig
from collections import namedtuple
from functools import partial
from pathlib import Path

import pytest

from onert_cli.cli.main import main
from tests.long_runs.support import call

Run = namedtuple("Run", "code out err")


def _folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def corpus():
    """A folder with public/, exported/ and data/."""
    return _folder_from("ONERT_TRAIN_CORPUS")


@pytest.fixture(scope="session")
def tasks():
    """A folder with models/ and the data of real jobs."""
    return _folder_from("ONERT_TRAIN_TASKS")


@pytest.fixture(scope="session")
def onert_fixtures():
    """Models, checkpoints and losses that the onert runtime wrote."""
    return _folder_from("ONERT_TRAIN_ONERT_FIXTURES")


@pytest.fixture
def mpiexec():
    pytest.importorskip("mpi4py")
    program = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    if program is None:
        pytest.skip("the mpich package is not installed")
    # Keeps the ranks to shared memory and the loopback interface.
    local = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    return partial(call, program, "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", **local)


@pytest.fixture
def command_line(tmp_path, monkeypatch, capsys):
    """Runs onert-train in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["onert-train", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
