"""LIBSVM's format: a label, then the cells that are not zero, as in `+1 3:0.5 17:2`."""

from typing import IO

import pyarrow as pa
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from ..options import FileOptions
from .readers import InMemoryReader


class LibsvmReader(InMemoryReader):
    """Its one named column is the label. Column j of `matrix` is the feature with index j, from 0."""

    def __init__(self, label: str, options: FileOptions, file: IO[bytes]) -> None:
        try:
            matrix, labels = load_svmlight_file(file, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"Cannot read {label} as LIBSVM, with one label in each row: {error}") from None
        super().__init__(label, options, pa.table({"label": labels}))
        self.matrix = sparse.csr_array(matrix)
        self.remarks.append("LIBSVM")
