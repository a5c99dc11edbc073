"""What to tell a user whose fit has run out of memory."""

from ..._data import Table
from ..settings import Settings, Targets, bytes_to_grow
from ..sparse_shares import MAX_DENSE_CLASSES

_BYTES_A_NODE = 56  # The fields of `Nodes`, but for `value`.
_SPARSE_BYTES_AN_OUTPUT = (
    16  # For each node, while the tree is assembled: half of them are leaves of one class.
)


class NoRoomForNodes(MemoryError):
    """The tree was grown, so its size is known, but its arrays did not fit."""

    def __init__(self, n_nodes: int) -> None:
        super().__init__(n_nodes)
        self.n_nodes = n_nodes

    def __str__(self) -> str:
        return f"Not enough memory for the {self.n_nodes:,} nodes of the tree."


def explain_memory(table: Table, targets: Targets, settings: Settings, n_nodes: int | None) -> str:
    """The need and the way out. `n_nodes` is None if growing did not get far enough to know it."""
    n_rows = table.n_rows if targets.weight is None else int((targets.weight > 0).sum())
    working = bytes_to_grow(n_rows, table.matrix.nnz if table.is_sparse else n_rows * table.n_columns)
    n_classes = max(targets.n_classes, default=1)
    is_dense = n_classes <= MAX_DENSE_CLASSES
    node_bytes = _BYTES_A_NODE + targets.y.shape[1] * (8 * n_classes if is_dense else _SPARSE_BYTES_AN_OUTPUT)
    need = f"Not enough memory: a tree on {n_rows:,} rows of {table.n_columns:,} columns needs about"
    if n_nodes is None:
        max_nodes = 2 * max(n_rows // settings.min_samples_leaf, 1)
        if not settings.is_multiway:
            max_nodes = min(max_nodes, 2 << min(settings.max_depth or 64, 64))
        return (
            f"{need} {_gigabytes(working)} beside the data, and up to {_gigabytes(max_nodes * node_bytes)} "
            "more for its nodes. nearwood.dask.fit grows the same CART or ID3 tree from partitions, in less."
        )
    shares = f", each with a share for {n_classes:,} classes" if n_classes > 2 and is_dense else ""
    return (
        f"{need} {_gigabytes(working + n_nodes * node_bytes)} beside the data, as it has {n_nodes:,} "
        f"nodes{shares}. Limit its size with max_depth or max_leaf_nodes."
    )


def _gigabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.2g} GB" if n_bytes < 1e10 else f"{n_bytes / 1e9:,.0f} GB"
