"""The one way in: choosing the reader for whatever the user names as data."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..._store.container import MAGIC as MODEL_MAGIC
from ..options import FileOptions
from . import feather, parquet
from .csv import CsvReader
from .readers import TableReader

_START_BYTES = 1 << 16
_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ": lzma}
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARFF_START = re.compile(r"\s*(%.*\s+)*+@relation\b", re.I)
_JSON_LINES_START = re.compile(r'\s*\{\s*"[^\n]*"\s*:')
_LIBSVM_LABEL = r"[+-]?\d+((,\d+)+|\.\d*)?(e[+-]?\d+)?"
_LIBSVM_LINE = re.compile(rf"{_LIBSVM_LABEL}(\s+qid:\d+)?(\s+\d+:[\w.+-]+)*\s*(#.*)?", re.I)
# What is not read: its name, then a pattern for its first bytes, then its extensions.
_OTHER_KINDS = [
    ("an archive", rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar *\0", ".zip .7z .rar .tar"),
    ("compressed with zstd or LZ4", rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18", ""),
    ("a pickle", rb"\x80[\x02-\x05]", ".pkl .pickle .joblib"),
    ("a NumPy file", rb"\x93NUMPY", ".npz"),
    ("an HDF5 file", rb"\x89HDF", ""),
    ("a database", rb"SQLite format 3|.{8}DUCK.\0", ".mdb .accdb .dbf"),
    ("an ORC or Avro file", rb"Obj\x01", ".orc .avro"),
    ("in Feather's first format", rb"FEA1\0", ""),
    (
        "a file of R, MATLAB, SAS, SPSS or Stata",
        rb"MATLAB \S+ MAT-file",
        ".rds .rdata .rda .mat .sas7bdat .xpt .sav .dta",
    ),
    ("a Matrix Market file", rb"%%MatrixMarket", ""),
    ("a document or a picture", rb"%PDF-|\x89PNG|\xff\xd8\xff|\{\\rtf", ".doc .docx .pptx .odt .md .numbers"),
    ("XML or HTML", rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)", ".xml .html .htm .xrff"),
    ("one JSON document, not JSON lines", rb"(\xef\xbb\xbf)?\s*(\[\s*[\[{]|\{ *[\r\n])", ""),
    ("YAML, TOML or SQL", rb"%YAML", ".yaml .yml .toml .sql"),
    ("a pointer to a file in Git LFS", rb"version https://git-lfs", ""),
]
_WAY_OUT = "Save the table as CSV, Parquet, Feather, JSON lines, ARFF, LIBSVM or an Excel workbook."


@contextlib.contextmanager
def open_table(
    data: str, options: FileOptions, known: Collection[str] = (), labels: bool = False
) -> Iterator[TableReader]:
    """`known` are column names to expect. With `labels`, the file is likely a single column."""
    label = "standard input" if data == "-" else data
    try:
        if files := parquet.parquet_files(data):
            yield parquet.ParquetReader(data, options, files, known)
            return
        with contextlib.nullcontext(sys.stdin.buffer) if data == "-" else open(data, "rb") as file:
            yield _open_stream(label, options, file, known, labels)
    except UnicodeDecodeError:
        raise _wrong_encoding(label, options) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
        raise ValueError(f"{label} is not a whole compressed file: {error}.") from None
    except pa.ArrowMemoryError:
        raise
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read {label}: {str(error).splitlines()[0]}") from None


def _open_stream(
    label: str, options: FileOptions, source: Any, known: Collection[str], labels: bool
) -> TableReader:
    """A file's first bytes say what it is, since a pipe has no name and a name can be wrong."""
    path, file = Path(label), io.BufferedReader(source, _START_BYTES)
    size = path.stat().st_size if path.is_file() else 0
    for magic, module in _DECOMPRESSORS.items():
        if re.match(magic, file.peek()):
            path, file = Path(path.stem), io.BufferedReader(module.open(file), _START_BYTES)
    start, suffix = file.peek(), path.suffix.lower()
    _refuse_other_kinds(label, path, start)
    if start.startswith((feather.MAGIC, feather.STREAM_MAGIC)):
        return feather.FeatherReader(label, options, file, start.startswith(feather.STREAM_MAGIC))
    if start.startswith(_WORKBOOK_STARTS):
        from .excel import open_sheet

        return open_sheet(label, options, file, known, labels)
    encoding = options.encoding or "utf-8-sig"
    first_text = start.decode(encoding, "ignore").removeprefix("\ufeff")
    if first_text.rstrip("\0").count("\0") > len(first_text) / 10:  # UTF-16, or not text at all
        raise _wrong_encoding(label, options)
    if suffix in (".libsvm", ".svm", ".svmlight") or (not options.separator and _is_libsvm(first_text)):
        from .libsvm import LibsvmReader

        return LibsvmReader(label, options, file)
    text = io.TextIOWrapper(file, encoding, newline="")
    if suffix == ".arff" or _ARFF_START.match(first_text):
        from .arff import ArffReader

        return ArffReader(label, options, text)
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_LINES_START.match(first_text):
        from .json_lines import JsonLinesReader

        return JsonLinesReader(label, options, text)
    return CsvReader(label, options, text, size, known, labels)


def _refuse_other_kinds(label: str, path: Path, start: bytes) -> None:
    if start.startswith(MODEL_MAGIC) and b"\0" in start[: len(MODEL_MAGIC) + 4]:
        raise ValueError(f"{label} is a saved model, not a table. Name the model first, and then the data.")
    if start.startswith(parquet.MAGIC) and b"\0" in start:
        raise ValueError(
            f"{label} is Parquet, which cannot be read from a pipe or an archive. Name the file."
        )
    if parquet.has_parquet_name(path.name):
        raise ValueError(f"{label} is not a Parquet file, though it is named as one.")
    for kind, magic, suffixes in _OTHER_KINDS:
        if re.match(magic, start, re.S) or path.suffix.lower() in suffixes.split():
            raise ValueError(f"{label} is {kind}, which nearwood does not read. {_WAY_OUT}")


def _is_libsvm(first_text: str) -> bool:
    lines = [line for line in map(str.strip, first_text.splitlines()[:20]) if line and line[0] != "#"]
    if len(first_text) >= _START_BYTES and lines:  # The last cell may be cut short.
        lines[-1] = lines[-1].rpartition(" ")[0] or "0"
    return all(map(_LIBSVM_LINE.fullmatch, lines)) and any(":" in line for line in lines)


def _wrong_encoding(label: str, options: FileOptions) -> ValueError:
    return ValueError(
        f"{label} is not {options.encoding or 'UTF-8'} text. If it is text, name its encoding with "
        "--encoding, such as cp1252, gbk, shift_jis or utf-16."
    )
