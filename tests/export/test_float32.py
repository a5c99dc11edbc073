import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood._export.float32 import SafeRounding


@pytest.mark.parametrize("centre", [0, 1, -1.7e9, 1e-300, 3.4028e38, -1e300, 1e300])
@pytest.mark.parametrize("spread", [1e-12, 1e-7, 1])
def test_rounding_keeps_every_cell_on_its_side(centre, spread, rng):
    thresholds = centre + (abs(centre) or 1) * spread * rng.normal(size=50)
    beside = [np.nextafter(thresholds, end) for end in (-np.inf, np.inf)]
    cells = np.concatenate([thresholds, *beside, [np.inf, -np.inf, 0, np.nan]])
    rounding = SafeRounding.around(thresholds)
    rounded = rounding.round(cells)
    assert rounded.dtype == np.float32 and np.isfinite(rounded[:-1]).all() and np.isnan(rounded[-1])
    assert_array_equal(rounded[:, None] <= rounding.translate(thresholds), cells[:, None] <= thresholds)
