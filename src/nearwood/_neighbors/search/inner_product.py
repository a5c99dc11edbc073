"""Queries for a search by inner product, as the quantized tile needs them.

Rows are centred and scaled as for any filter, to X = (x - centre) * unit. Queries cannot be centred, as that
would change which rows are best. But their length changes nothing, so each is brought to Q = q / size. Then

    -x.q <= max_distance   exactly if   X.Q >= (-max_distance - centre.q) / size * unit
"""

import numpy as np

from ..._runtime import inline_subkernel
from ..metrics.row_matrix import RowMatrix, row_matrix
from ..metrics.transform import FilterTransform

_UNDERFLOW = 1e-300  # More than a sum of products can lose to it.


def without_centring(transform: FilterTransform) -> FilterTransform:
    """The transform that leaves cells as they are."""
    n_columns = len(transform.columns)
    return transform.replace(half_centres=np.zeros(n_columns), multipliers=np.full(n_columns, 2.0), unit=1.0)


def normalize_queries(transform: FilterTransform, queries: RowMatrix) -> tuple[RowMatrix, np.ndarray]:
    """Each Q, and each (size, centre.q). The latter is overstated by any rounding that the centre causes."""
    cells = queries.float64.reshape(queries.n_rows, queries.n_columns)
    magnitudes = np.abs(cells)
    sizes = magnitudes.max(axis=1)
    sizes[sizes == 0] = 1
    centre = 2 * transform.half_centres
    rounding = 2 * (transform.error_factor - 1) * np.einsum("ij,j->i", magnitudes, np.abs(centre))
    offsets = np.einsum("ij,j->i", cells, centre) + (rounding + _UNDERFLOW)
    return row_matrix(cells / sizes[:, None]), np.column_stack([sizes, offsets])


@inline_subkernel
def least_product(transform: FilterTransform, max_distance: float, size: float, offset: float) -> float:
    """No row within `max_distance` has a smaller X.Q."""
    return (-max_distance - offset) / size * transform.unit
