import os
import signal
from pathlib import Path

import numpy as np
import pytest
import stress


@pytest.fixture(scope="session", autouse=True)
def _stress_on_request():
    """NEARWOOD_TEST_STRESS=1 runs every test with junk in fresh arrays, and with too many threads."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        if os.environ.get("NEARWOOD_TEST_STRESS") == "1":
            stress.fill_fresh_arrays_with_junk(monkeypatch)
            stress.share_small_fits(monkeypatch)
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_works():
    """A shell's background jobs ignore Ctrl-C, and a test that waits for it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference results beside the checkout. Tests skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip(f"needs the public data in {folder}")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)
