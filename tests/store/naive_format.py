"""Reading and writing model files from docs/model-format.md alone."""

import json
import math
import struct
import zlib

import numpy as np


def unpack(data):
    """The header's "model", and the arrays."""
    magic, version, checksum, header_bytes, array_bytes = struct.unpack_from("<8sIIQQ", data)
    assert (magic, version, checksum) == (b"NEARWOOD", 1, zlib.crc32(data[32:]))
    assert len(data) == 32 + header_bytes + array_bytes
    header, at, arrays = json.loads(data[32 : 32 + header_bytes]), 32 + header_bytes, []
    for entry in header["arrays"]:
        arrays.append(
            np.frombuffer(data, entry["dtype"], math.prod(entry["shape"]), at).reshape(entry["shape"]).copy()
        )
        at += arrays[-1].nbytes
    return header["model"], arrays


def pack(model, arrays, table=None):
    table = table or [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    return seal(json.dumps({"arrays": table, "model": model}).encode(), b"".join(a.tobytes() for a in arrays))


def seal(header, cells=b"", version=1):
    sizes = len(header), len(cells)
    return struct.pack("<8sIIQQ", b"NEARWOOD", version, zlib.crc32(header + cells), *sizes) + header + cells
