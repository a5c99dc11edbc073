"""Reading and writing model files from docs/model-format.md alone."""

import json
import math
import struct
import zlib

import numpy as np


def unpack(data):
    """The header's "model", and the arrays."""
    magic, version, checksum, header_bytes, array_bytes = struct.unpack_from("<8sIIQQ", data)
    assert magic == b"NEARWOOD" and version in (1, 2)
    assert len(data) == 32 + header_bytes + array_bytes
    header, at, arrays = json.loads(data[32 : 32 + header_bytes]), 32 + header_bytes, []
    checked = data[32:at]
    for entry in header["arrays"]:
        assert version == 1 or at % 64 == 0
        arrays.append(
            np.frombuffer(data, entry["dtype"], math.prod(entry["shape"]), at).reshape(entry["shape"]).copy()
        )
        cells = arrays[-1].tobytes()
        assert "crc32" not in entry or entry["crc32"] == zlib.crc32(cells)
        end = at + len(cells)
        at = end + (-end % 64 if version == 2 else 0)
        checked += (b"" if "crc32" in entry else cells) + data[end:at]
    assert at == len(data) and checksum == zlib.crc32(checked)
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
