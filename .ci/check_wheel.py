"""Install a built wheel outside the checkout, and use it as people do: `check_wheel.py WHEEL`."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAX_WHEEL_BYTES = 15_000_000
DEVELOPMENT = ("test", "lint", "bench")  # The extras that only we install.
PENGUINS = "examples/penguins.csv"
TOUR = [ROOT / "tests" / "tour.py", "--forbid-compiling"]


def run(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, env=os.environ | variables, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def install(name: str, *requirements: object) -> Path:
    """A new environment, and its folder of programs."""
    venv.create(name)
    programs = Path(name, "Scripts" if sys.platform == "win32" else "bin").absolute()
    pip = [sys.executable, "-m", "pip", "--python", name, "--disable-pip-version-check"]
    run(*pip, "install", "-qq", "--no-compile", *requirements)
    return programs


def check_first_steps(programs: Path) -> None:
    shutil.copytree(ROOT / "examples", "examples", dirs_exist_ok=True)
    run(programs / "nearwood", "fit", PENGUINS, "--target", "target", "-o", "model")
    run(programs / "nearwood", "predict", "model", PENGUINS, "-o", "predicted.csv")
    given, predicted = (Path(name).read_bytes().splitlines() for name in (PENGUINS, "predicted.csv"))
    assert len(predicted) == len(given), "The command must predict one row for each row of the file."

    example = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)[0]
    run(programs / "python", "-I", "-c", example)
    typed = "import importlib.resources as r; assert r.files('nearwood').joinpath('py.typed').is_file()"
    run(programs / "python", "-I", "-c", typed)


def check_levels(python: Path) -> None:
    """Each shipped level that this machine has gives the same answers, with nothing to compile."""
    answers = run(python, *TOUR)
    if platform.machine().lower() in ("x86_64", "amd64"):
        for features in "+avx2", "+avx2,+avxvnni":
            assert run(python, *TOUR, NUMBA_CPU_FEATURES=features) == answers, (
                f"{features} answers otherwise."
            )


def lowest_versions() -> list[str]:
    """Every requirement of the library and of the extras that users install, at its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [needs for name, needs in project["optional-dependencies"].items() if name not in DEVELOPMENT]
    return [need.replace(">=", "==") for needs in [project["dependencies"], *extras] for need in needs]


def check(wheel: Path) -> None:
    assert wheel.stat().st_size < MAX_WHEEL_BYTES, "The wheel is too large."
    programs = install("newest", wheel)
    check_first_steps(programs)
    check_levels(programs / "python")
    if sys.version_info[:2] == (3, 11):  # Older releases have no wheels for newer Pythons.
        programs = install("lowest", wheel, *lowest_versions())
        check_first_steps(programs)
        run(programs / "python", *TOUR)
        run(programs / "python", ROOT / ".ci" / "check_extras.py")
    assert not Path("cache").exists(), "A kernel was compiled."


if __name__ == "__main__":
    built = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("PYTHONPATH", None)
        os.environ["NUMBA_CACHE_DIR"] = str(Path("cache").absolute())
        check(built)
        os.chdir(ROOT)
    print("The wheel works.")
