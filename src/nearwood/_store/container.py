"""The bytes of a model file: a fixed prelude, a JSON header, then raw arrays. See docs/model-format.md."""

import json
import math
import os
import re
import stat
import struct
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .atomic import replacing

MAGIC = b"NEARWOOD"
VERSION = 2
# By version: each array starts at a multiple of this many bytes, so that a mapped file can be used in place.
ALIGNMENT = {1: 1, 2: 64}
PRELUDE = struct.Struct("<8sIIQQ")  # magic, version, checksum, header bytes, array bytes
MAX_HEADER_BYTES = 2**30
MAX_DIMENSIONS = 8
MAX_LENGTH = 2**48 - 1  # of one dimension

# Little-endian types that mean the same on every machine: no objects, records or long doubles.
PLAIN_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9][0-9]{0,7}|<[Mm]8\[[0-9]*[A-Za-z]{1,2}\]")


def write_file(path: Path, document: Any, arrays: list[np.ndarray], mappable: Collection[int] = ()) -> None:
    """Write little-endian, C-ordered `arrays` and the JSON `document` that refers to them.

    The arrays at the positions in `mappable` get their own checksums, so the rest can be checked alone.
    """
    table: list[dict[str, Any]] = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    for position in mappable:
        table[position]["crc32"] = _checksum([_bytes_of(arrays[position])])
    header = json.dumps({"arrays": table, "model": document}, allow_nan=False, separators=(",", ":")).encode()
    header += b" " * _padding(PRELUDE.size + len(header), VERSION)
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError("Cannot save the model: its categories and labels take more than 1 GiB as text.")
    parts: list[Any] = [header]
    checksum = zlib.crc32(header)
    for position, array in enumerate(arrays):
        cells, padding = _bytes_of(array), bytes(_padding(array.nbytes, VERSION))
        parts += [cells, padding]
        checksum = _checksum([padding] if position in mappable else [cells, padding], checksum)
    prelude = PRELUDE.pack(MAGIC, VERSION, checksum, len(header), sum(map(len, parts[1:])))
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines([prelude, *parts])


def check_storable(array: np.ndarray) -> None:
    """Raise TypeError, in words that say what the array is, unless `read_file` would take it."""
    if not PLAIN_DTYPE.fullmatch(array.dtype.str):
        raise TypeError(f"an array of {array.dtype}")
    try:
        _layout(array.dtype.str, list(array.shape))
    except ValueError:
        raise TypeError(
            f"an array of shape {array.shape}, where {MAX_DIMENSIONS} dimensions are the limit"
        ) from None
    try:
        _checked(array)
    except ValueError:
        raise TypeError(f"an array with bytes that are no {array.dtype}") from None


def read_file(path: Path, mmap: bool = False) -> tuple[Any, list[np.ndarray]]:
    """The document and arrays of a file. Nothing is allocated on the word of a size the file lacks.

    With `mmap`, each array that has its own checksum comes as a read-only `np.memmap`, unread and unchecked.
    """
    if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for a writer.
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        version, checksum, header_bytes, array_bytes = _read_prelude(file)
        header = file.read(header_bytes)
        content = json.loads(header.decode())
        own_checksums = [entry.pop("crc32", None) if version > 1 else None for entry in content["arrays"]]
        layouts = [_layout(**entry) for entry in content["arrays"]]
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in layouts]
        if sum(size + _padding(size, version) for size in sizes) != array_bytes:
            raise ValueError("the arrays that it lists do not add up to its size")
        arrays = []
        parts: list[Any] = [header]
        for layout, size, own_checksum in zip(layouts, sizes, own_checksums, strict=True):
            if own_checksum is None:
                arrays.append(_read_array(file, *layout))
                parts.append(_bytes_of(arrays[-1]))
            elif mmap and size:
                arrays.append(_map_array(file, *layout))
            else:
                arrays.append(_read_array(file, *layout))
                _verify([_bytes_of(arrays[-1])], own_checksum)
            parts.append(file.read(_padding(size, version)))
    _verify(parts, checksum)
    return content["model"], [_checked(array) for array in arrays]


def _read_array(file: BinaryIO, shape: list[int], dtype: np.dtype) -> np.ndarray:
    array = np.empty(shape, dtype)
    if file.readinto(_bytes_of(array).data) != array.nbytes:  # type: ignore[attr-defined]
        raise ValueError("it was cut short while being read")
    return array


def _map_array(file: BinaryIO, shape: list[int], dtype: np.dtype) -> np.ndarray:
    start = file.tell()
    array = np.memmap(file, dtype, "r", start, tuple(shape))
    file.seek(start + array.nbytes)
    return array


def _verify(parts: Iterable[Any], checksum: int) -> None:
    if _checksum(parts) != checksum:
        raise ValueError("its checksum does not match, so it was damaged or altered")


def _padding(n_bytes: int, version: int) -> int:
    """How many bytes must follow these, so that what comes next is aligned."""
    return -n_bytes % ALIGNMENT[version]


def _read_prelude(file: BinaryIO) -> tuple[int, int, int, int]:
    prelude = file.read(PRELUDE.size)
    if not prelude.startswith(MAGIC):
        raise ValueError("it is not a file written by nearwood.save")
    if len(prelude) < PRELUDE.size:
        raise ValueError("it is truncated")
    _, version, checksum, header_bytes, array_bytes = PRELUDE.unpack(prelude)
    if version > VERSION:
        raise ValueError(f"its format version {version} is newer than {VERSION}. Upgrade nearwood to open it")
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    declared = PRELUDE.size + header_bytes + array_bytes
    size = os.fstat(file.fileno()).st_size
    if size != declared:
        fault = "truncated" if size < declared else "too long"
        raise ValueError(f"it is {fault}: it has {size:,} bytes and declares {declared:,}")
    if header_bytes > MAX_HEADER_BYTES:
        raise ValueError("its header is larger than 1 GiB")
    if _padding(PRELUDE.size + header_bytes, version):
        raise ValueError("its arrays are not aligned")
    return version, checksum, header_bytes, array_bytes


def _layout(dtype: str, shape: list[int]) -> tuple[list[int], np.dtype]:
    if not PLAIN_DTYPE.fullmatch(dtype):
        raise ValueError(f"arrays of type {dtype[:20]!r} are not allowed")
    if len(shape) > MAX_DIMENSIONS or not all(
        type(length) is int and 0 <= length <= MAX_LENGTH for length in shape
    ):
        raise ValueError("an array has an impossible shape")
    return shape, np.dtype(dtype)


def _checked(array: np.ndarray) -> np.ndarray:
    """The array in this machine's byte order, if NumPy can make a value of each of its cells."""
    cells = array.reshape(-1)
    if array.dtype.kind == "U" and cells.view("<u4").max(initial=0) > 0x10FFFF:
        raise ValueError("an array of text holds something that is not a character")
    if array.dtype.kind == "b" and cells.view(np.uint8).max(initial=0) > 1:
        raise ValueError("an array of booleans holds something other than 0 and 1")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _checksum(parts: Iterable[Any], checksum: int = 0) -> int:
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
