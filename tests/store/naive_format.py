"""Reading and writing model files from docs/model-format.md alone."""

import json
import math
import struct
import zlib

import numpy as np


def unpack(data):
    """The header's "model", and the arrays."""
    magic, version, checksum, header_bytes, array_bytes = struct.unpack_from("<8sIIQQ", data)
    assert (magic, checksum) == (b"NEARWOOD", zlib.crc32(data[32:])) and version in (1, 2)
    assert len(data) == 32 + header_bytes + array_bytes
    header, at, arrays = json.loads(data[32 : 32 + header_bytes]), 32 + header_bytes, []
    for entry in header["arrays"]:
        assert version == 1 or at % 64 == 0
        arrays.append(
            np.frombuffer(data, entry["dtype"], math.prod(entry["shape"]), at).reshape(entry["shape"]).copy()
        )
        at += arrays[-1].nbytes
        at += -at % 64 if version == 2 else 0
    assert at == len(data)
    return header["model"], arrays


def pack(model, arrays, table=None, version=2):
    table = table or [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    header, cells = json.dumps({"arrays": table, "model": model}).encode(), b""
    header += b" " * (-(32 + len(header)) % 64 if version == 2 else 0)
    for array in arrays:
        cells += array.tobytes() + bytes(-array.nbytes % 64 if version == 2 else 0)
    return seal(header, cells, version)


def seal(header, cells=b"", version=1):
    sizes = len(header), len(cells)
    return struct.pack("<8sIIQQ", b"NEARWOOD", version, zlib.crc32(header + cells), *sizes) + header + cells
