"""The build backend: Hatchling, with a hook that compiles the kernels into the wheel."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling.build import build_editable, build_sdist, build_wheel, get_requires_for_build_editable
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

__all__ = ["build_editable", "build_sdist", "build_wheel", "get_requires_for_build_editable"]

IMPORTED_BY_KERNELS = ("numpy", "numba", "scikit-learn", "scipy")
BUILD = (
    "import sys; from nearwood._runtime.jit.build import build_shipped_kernels as build; build(sys.argv[1])"
)


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Compiling imports the package. Only a wheel asks for this, so an editable install stays quick."""
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    return [needed for needed in project["dependencies"] if needed.startswith(IMPORTED_BY_KERNELS)]


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # Its source changes, so its kernels are compiled at first use.
            return
        self._folder = tempfile.TemporaryDirectory()
        # The builder's own Numba settings must not end up in the wheel.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        source = Path(self.root) / "src"
        subprocess.run(
            [sys.executable, "-B", "-c", BUILD, self._folder.name], cwd=source, env=environment, check=True
        )
        build_data["force_include"][self._folder.name] = "nearwood/_kernels"
        build_data["pure_python"] = False
        build_data["infer_tag"] = True
