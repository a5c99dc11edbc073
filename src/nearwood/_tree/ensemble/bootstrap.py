"""Which rows each tree of a forest is grown on."""

import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._data.validation import is_integer
from ..._runtime.lazy import cached_property
from ..settings import Targets
from .twister import count_draws

MAX_DRAWS = 2**31 - 1
_MIN_BLOCK = 2**20  # Draws are made this many at a time, or one for each row, so that memory stays bounded.
_this_thread = threading.local()


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Draws with replacement, by scikit-learn's method, so that a seed gives the same rows in both."""

    n_rows: int
    n_draws: int | None  # None if every tree takes each row once.
    weight: np.ndarray | None  # A row's chance is in proportion to this. None if all are equal.
    checksum: int  # Of the targets, by which to recognise the training rows again.

    @classmethod
    def of(cls, targets: Targets, has_draws: bool, max_samples: Any) -> Self:
        y, _, weight = targets
        if not has_draws:
            return cls(len(y), None, None, checksum_of(y))
        is_even = weight is None or weight.min() == weight.max()
        return cls(len(y), _draw_count(targets, max_samples), None if is_even else weight, checksum_of(y))

    def was_made_for(self, n_rows: int, checksum: int) -> bool:
        return (self.n_rows, self.checksum) == (n_rows, checksum)

    def rows(self, seed: int) -> np.ndarray:
        """The row of each draw."""
        dtype = np.int32 if self.n_rows <= 2**31 else np.int64
        if self.n_draws is None:
            return np.arange(self.n_rows, dtype=dtype)
        return np.concatenate(list(self._draws(seed, in_order=True)), dtype=dtype)

    def counts(self, seed: int) -> np.ndarray:
        """How often each row is drawn, as float64."""
        assert self.n_draws is not None
        if self.weight is None:
            return count_draws(seed, self.n_rows, self.n_draws)
        counts = np.zeros(self.n_rows)
        candidates, _ = self._chances
        if candidates is not None:
            counts[candidates] = count_draws(seed, len(candidates), self.n_draws)
        else:
            for rows in self._draws(seed, in_order=False):
                counts += np.bincount(rows, minlength=self.n_rows)
        return counts

    def _draws(self, seed: int, in_order: bool) -> Iterator[np.ndarray]:
        assert self.n_draws is not None
        generator = _seeded_generator(seed)
        candidates, cumulative = self._chances
        block = max(self.n_rows, _MIN_BLOCK)
        for start in range(0, self.n_draws, block):
            size = min(block, self.n_draws - start)
            if cumulative is not None:
                uniform = generator.random_sample(size)
                if not in_order:
                    uniform.sort()  # The search below is several times faster for sorted keys.
                yield cumulative.searchsorted(uniform, side="right")
            elif candidates is not None:
                yield candidates[generator.randint(len(candidates), size=size)]
            else:
                yield generator.randint(self.n_rows, size=size)

    @cached_property
    def _chances(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The rows to draw from evenly, if the others have no weight; or else the cumulative distribution."""
        if self.weight is None:
            return None, None
        candidates = np.flatnonzero(self.weight)
        positive = self.weight[candidates]
        if positive.min() == positive.max():
            return candidates, None
        cumulative = np.cumsum(self.weight / positive.sum())
        return None, cumulative / cumulative[-1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.n_rows, self.n_draws, self.weight, self.checksum)


def checksum_of(y: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(y).data)


def case_count(targets: Targets) -> float:
    """What a fractional `max_samples` is a share of: the total weight, but at least one for each row."""
    y, _, weight = targets
    return len(y) if weight is None else max(float(weight.sum()), int(np.count_nonzero(weight)))


def _draw_count(targets: Targets, max_samples: Any) -> int:
    if max_samples is None:
        return len(targets.y) if targets.weight is None else int(np.count_nonzero(targets.weight))
    n_draws = max_samples if is_integer(max_samples) else max(max_samples * case_count(targets), 1)
    if n_draws > MAX_DRAWS:
        raise ValueError(
            f"max_samples={max_samples!r} asks for {n_draws:,.0f} draws for each tree, and the limit is "
            f"{MAX_DRAWS:,}. A float is a share of the total weight; pass an int for a number of rows."
        )
    return int(n_draws)


def _seeded_generator(seed: int) -> np.random.RandomState:
    """Making a RandomState takes as long as growing a small tree, so each thread seeds its own again."""
    if not hasattr(_this_thread, "generator"):
        _this_thread.generator = np.random.RandomState()
    _this_thread.generator.seed(seed)
    return _this_thread.generator
