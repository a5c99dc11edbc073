"""Loading the exported C and Python."""

import ast
import ctypes
import shutil
import subprocess

import pytest


def compiled(source, folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    (folder / "model.c").write_text(source, "ascii")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-O1", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "model.c", "-o", "model.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "model.so"))


def imported(source):
    assert source.isascii()
    tree = ast.parse(source, feature_version=(3, 8))
    assert [
        ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)
    ] == ["import datetime"]
    module = {}
    exec(source, module)
    return module
