"""The finished result of a search."""

from typing import NamedTuple

import numpy as np


class Neighbors(NamedTuple):
    """Laid out like CSR: query i has `[starts[i]:starts[i + 1]]` of the other two arrays, nearest first."""

    starts: np.ndarray
    distances: np.ndarray
    rows: np.ndarray

    @classmethod
    def from_matrices(cls, distances: np.ndarray, rows: np.ndarray) -> "Neighbors":
        """From two arrays of shape (queries, k)."""
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return cls(starts, distances.reshape(-1), rows.reshape(-1))

    @classmethod
    def from_counts(cls, counts: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> "Neighbors":
        return cls(np.concatenate([[0], np.cumsum(counts)]), distances, rows)

    @classmethod
    def empty(cls, n_queries: int) -> "Neighbors":
        return cls(np.zeros(n_queries + 1, np.int64), np.empty(0), np.empty(0, np.int64))

    @classmethod
    def concatenate(cls, parts: list["Neighbors"]) -> "Neighbors":
        if len(parts) == 1:
            return parts[0]
        return cls.from_counts(
            np.concatenate([np.diff(part.starts) for part in parts]),
            np.concatenate([part.distances for part in parts]),
            np.concatenate([part.rows for part in parts]),
        )

    @classmethod
    def side_by_side(cls, parts: list["Neighbors"]) -> "Neighbors":
        """For each query, its entries of all parts one after another, and so not in order."""
        by_query = np.argsort(np.concatenate([part.query_index() for part in parts]), kind="stable")
        return cls(
            np.sum([part.starts for part in parts], axis=0),
            np.concatenate([part.distances for part in parts])[by_query],
            np.concatenate([part.rows for part in parts])[by_query],
        )

    @property
    def n_queries(self) -> int:
        return len(self.starts) - 1

    def query_index(self) -> np.ndarray:
        """The query that each entry belongs to."""
        return np.repeat(np.arange(self.n_queries), np.diff(self.starts))

    def of_queries(self, start: int, stop: int) -> "Neighbors":
        """The neighbours of a range of queries, as views."""
        entries = slice(self.starts[start], self.starts[stop])
        starts = self.starts[start : stop + 1] - entries.start
        return Neighbors(starts, self.distances[entries], self.rows[entries])

    def filter(self, keep: np.ndarray) -> "Neighbors":
        """Only the entries for which `keep` is true."""
        kept_before = np.concatenate([[0], np.cumsum(keep)])
        return Neighbors(kept_before[self.starts], self.distances[keep], self.rows[keep])

    def ragged(self, values: np.ndarray) -> np.ndarray:
        """One value for each entry, as scikit-learn returns them: an object array of one view a query."""
        edges = self.starts.tolist()
        ranges = map(slice, edges, edges[1:])
        return np.fromiter(map(values.__getitem__, ranges), object, self.n_queries)


def count_pairs(parts: list[Neighbors]) -> int:
    return sum(len(part.rows) for part in parts)
