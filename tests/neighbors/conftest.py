import pytest


@pytest.fixture
def data(rng):
    return rng.random((150, 3)), rng.integers(3, size=150), rng.random((25, 3))
