import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table(rng):
    """A frame with numbers, text and missing cells, and labels that depend on its first two columns."""
    X = pd.DataFrame(
        {
            "size": rng.normal(size=300),
            "colour": rng.choice(["red", "green", "blue", None], 300),
            "noise": rng.normal(size=300),
            "dice": rng.integers(6, size=300),
        }
    )
    X.loc[::9, "size"] = np.nan
    return X, ((X["size"] > 0) ^ (X["colour"] == "red") ^ (rng.random(300) < 0.05)).to_numpy(int)
