import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from nearwood._cli import main


class Ran(NamedTuple):
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_folder_with_penguins(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parents[2] / "examples" / "penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def nearwood(capsys):
    """Run a command line that must succeed."""

    def run(line):
        status = main(shlex.split(line))
        ran = Ran(*capsys.readouterr())
        assert status == 0, ran.err
        return ran

    return run


@pytest.fixture
def refused(capsys):
    """Run a command line that must fail with one line of error, and return that line."""

    def run(line):
        assert main(shlex.split(line)) != 0
        out, err = capsys.readouterr()
        last = err.splitlines()[-1]
        assert out == "" and last.startswith("Error: ")
        return last

    return run
