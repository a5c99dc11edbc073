import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def postgresql():
    """A connection to a server of the tests' own, which listens only on a socket in a temporary folder."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb or sys.platform == "win32":
        if os.environ.get("NEARWOOD_TEST_POSTGRESQL"):
            pytest.fail("PostgreSQL's server is not installed")
        pytest.skip("needs PostgreSQL's server")
    import psycopg

    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    # pytest's own folders are closed to other users, and too long a path for a socket.
    with tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
        settings = f"-c listen_addresses='' -k {folder} -p 5432 -c fsync=off -c jit=off"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "-o", settings)
        try:
            with psycopg.connect(
                host=folder, port=5432, user="test", dbname="postgres", autocommit=True
            ) as database:
                yield database
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
