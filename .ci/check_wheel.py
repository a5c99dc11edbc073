"""Install a built wheel outside the checkout, without extras, and run the command and the README example."""

import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def check(folder: Path) -> None:
    def run(*command: object) -> None:
        subprocess.run([str(word) for word in command], cwd=folder, check=True)

    run(
        sys.executable, "-m", "build", "--outdir", "dist", ROOT
    )  # The wheel is built from the source archive.
    (wheel,) = folder.glob("dist/*.whl")
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    python, nearwood = programs / "python", programs / "nearwood"
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", wheel)

    shutil.copy(ROOT / "examples" / "penguins.csv", folder)
    run(nearwood, "fit", "penguins.csv", "--target", "target", "-o", "model")
    run(nearwood, "predict", "model", "penguins.csv", "-o", "predicted.csv")
    given, predicted = (
        (folder / name).read_bytes().splitlines() for name in ("penguins.csv", "predicted.csv")
    )
    assert len(predicted) == len(given), "The command must predict one row for each row of the file."

    example = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)[0]
    run(python, "-I", "-c", example)
    typed = "import importlib.resources as r; assert r.files('nearwood').joinpath('py.typed').is_file()"
    run(python, "-I", "-c", typed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
    print("The wheel works.")
