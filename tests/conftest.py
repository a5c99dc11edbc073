from pathlib import Path

import numpy as np
import pytest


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
