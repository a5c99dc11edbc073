import dask
import pytest


@pytest.fixture(autouse=True)
def spill_folder(tmp_path):
    """No fit may leave a file behind, whether it succeeds or fails."""
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        yield tmp_path
    assert not list(tmp_path.glob("nearwood-*"))
