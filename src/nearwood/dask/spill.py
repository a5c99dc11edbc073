"""Rows that wait on a worker's disk between passes, while Dask places, moves and recomputes them as usual.

Dask's own spilling would write every partition out again on every pass. A spill file is written once,
and read a block at a time, so a worker's memory does not grow with its share of the data.
"""

import os
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import numpy as np
from dask.sizeof import sizeof
from distributed.protocol import dask_deserialize, dask_serialize, pickle

from .cluster import Cluster

# Read at a time: enough to hide the cost of a call, and little beside a worker's memory.
_BLOCK_BYTES = 1 << 23
_folders: dict[str, tempfile.TemporaryDirectory[str]] = {}  # By fit. Each is removed at exit, if not before.
_linking_fits: set[str] = set()  # Those whose workers can all link to each other's files.
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class SpillFile:
    fit_id: str  # All files of one fit are removed together.
    file: Path
    dtype: np.dtype
    extents: np.ndarray  # (first row, rows) of each run of the file that this object stands for
    metadata: Any = None

    @property
    def n_rows(self) -> int:
        return int(self.extents[:, 1].sum())

    def split_into_extents(self, counts: np.ndarray) -> "SpillFile":
        """The whole file, as extents of these lengths."""
        return replace(self, extents=np.column_stack([counts.cumsum() - counts, counts]))

    def select_extents(self, positions: Any, period: int) -> "SpillFile":
        """Of every `period` extents, those at these positions."""
        return replace(self, extents=self.extents.reshape(-1, period, 2)[:, positions].reshape(-1, 2))

    def read_into(self, rows: np.ndarray) -> np.ndarray:
        rest = rows.view(np.uint8)
        width = self.dtype.itemsize
        with self.file.open("rb") as file:
            for first, count in self.extents[self.extents[:, 1] > 0].tolist():
                file.seek(first * width)
                if file.readinto(rest[: count * width].data) != count * width:
                    raise OSError(f"The temporary file {self.file} was cut short during the fit.")
                rest = rest[count * width :]
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process may be on another machine: it gets the rows, and writes its own file."""
        if self.fit_id in _linking_fits:
            return _link, (vars(self),)
        rows = self.read_into(np.empty(self.n_rows, self.dtype)).view(np.uint8)
        return _unpack, (self.fit_id, self.dtype, rows, self.extents[:, 1], self.metadata)


def read_all(spill_files: Sequence[SpillFile]) -> np.ndarray:
    records = np.empty(sum(spilled.n_rows for spilled in spill_files), spill_files[0].dtype)
    start = 0
    for spilled in spill_files:
        spilled.read_into(records[start : start + spilled.n_rows])
        start += spilled.n_rows
    return records


def blocks(spill_files: Sequence[SpillFile]) -> Iterator[np.ndarray]:
    """The rows, a few at a time. Each block overwrites the last."""
    buffer = np.empty(block_rows(spill_files), spill_files[0].dtype)
    for spilled in spill_files:
        for first, count in spilled.extents.tolist():
            for start in range(0, count, len(buffer)):
                block = buffer[: count - start]
                yield replace(spilled, extents=np.array([[first + start, len(block)]])).read_into(block)


def block_rows(spill_files: Sequence[SpillFile]) -> int:
    return max(
        1, min(max(spilled.n_rows for spilled in spill_files), _BLOCK_BYTES // spill_files[0].dtype.itemsize)
    )


def spill(fit_id: str, dtype: np.dtype, blocks: Iterable[np.ndarray], metadata: Any = None) -> SpillFile:
    """Write these rows to a new file in the fit's folder."""
    path = _new_path(fit_id)
    try:
        with path.open("xb") as file:
            size = sum(file.write(rows.view(np.uint8).data) for rows in blocks)
    except OSError as error:
        error.add_note(f"The fit keeps its rows in {_root()}. Dask's setting temporary-directory moves them.")
        raise
    return SpillFile(fit_id, path, dtype, np.array([[0, size // dtype.itemsize]]), metadata)


def _new_path(fit_id: str) -> Path:
    with _lock:
        if fit_id not in _folders:
            _root().mkdir(parents=True, exist_ok=True)
            _folders[fit_id] = tempfile.TemporaryDirectory(
                prefix=f"nearwood-{fit_id}-", dir=_root(), ignore_cleanup_errors=True
            )
        return Path(_folders[fit_id].name, uuid.uuid4().hex)


def share_by_links(cluster: Cluster, fit_id: str) -> None:
    """If the workers share a machine and a disk, let them send each other hard links in place of rows."""
    if cluster.is_local_processes:
        probes = cluster.on_workers(_write_probe, fit_id)
        if all(result is True for result in cluster.on_workers(_can_link, fit_id, probes)):
            cluster.on_workers(_start_linking, fit_id)


def _write_probe(fit_id: str) -> Path:
    path = _new_path(fit_id)
    path.touch()
    return path


def _can_link(fit_id: str, probes: list[Path]) -> bool:
    for probe in probes:
        os.link(probe, _new_path(fit_id))
    return True


def _start_linking(fit_id: str) -> None:
    _linking_fits.add(fit_id)


def _link(fields: dict[str, Any]) -> SpillFile:
    """The receiver's own link keeps the rows, should the sender exit and remove its folder."""
    path = _new_path(fields["fit_id"])
    os.link(fields["file"], path)
    return replace(SpillFile(**fields), file=path)


def clear(fit_id: str) -> None:
    """Remove a fit's files from this machine, including those of workers that died."""
    _linking_fits.discard(fit_id)
    with _lock:
        if own := _folders.pop(fit_id, None):
            own.cleanup()
    for folder in _root().glob(f"nearwood-{fit_id}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def _root() -> Path:
    return Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def _unpack(fit_id: str, dtype: np.dtype, rows: np.ndarray, counts: np.ndarray, metadata: Any) -> SpillFile:
    return spill(fit_id, dtype, [rows], metadata).split_into_extents(counts)


@sizeof.register(SpillFile)
def _size(spilled: SpillFile) -> int:
    """What it costs to move, so that the scheduler sends tasks to the rows."""
    return 1000 + spilled.n_rows * spilled.dtype.itemsize


@dask_serialize.register(SpillFile)
def _serialize(spilled: SpillFile, context: dict[str, Any] | None = None) -> tuple[dict[str, Any], list[Any]]:
    """A worker that spills this object to its own disk need only remember where the file is."""
    if context is not None:
        raise NotImplementedError  # It is being sent somewhere: Dask then pickles it.
    return {}, [pickle.dumps(vars(spilled))]


@dask_deserialize.register(SpillFile)
def _deserialize(header: dict[str, Any], frames: list[Any]) -> SpillFile:
    return SpillFile(**pickle.loads(frames[0]))
