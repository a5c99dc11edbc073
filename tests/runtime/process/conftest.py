import os
import subprocess
import sys
import textwrap

import pytest


class Python:
    """Runs scripts in new interpreters. A variable that is None is removed from their environment."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, source, *arguments, **variables):
        script = self.folder / f"script{len(self.started)}.py"
        script.write_text(textwrap.dedent(source))
        environment = {
            name: str(value) for name, value in (os.environ | variables).items() if value is not None
        }
        command = [sys.executable, script, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen(command, cwd=self.folder, env=environment, **pipes))
        return self.started[-1]

    def finish(self, process):
        printed, complaints = process.communicate(timeout=600)
        assert process.returncode == 0, complaints
        return printed.strip()

    def run(self, source, *arguments, **variables):
        return self.finish(self.start(source, *arguments, **variables))


@pytest.fixture
def python(tmp_path):
    runner = Python(tmp_path)
    yield runner
    for process in runner.started:
        process.kill()
        process.wait()
