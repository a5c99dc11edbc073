# Every target sets up what it needs in $(VENV). PYTHON must be 3.11 or newer.
VENV ?= .venv
DIST ?= dist
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif

.PHONY: demo test lint signatures wheel bench

# An editable install compiles at first use, so a second core starts on the later models meanwhile.
demo: $(VENV)/has-plot
	@$(BIN)/nearwood compare examples/penguins.csv --target target --models c45,knn >/dev/null 2>&1 &
	$(BIN)/nearwood compare examples/penguins.csv --target target
	$(BIN)/nearwood fit examples/penguins.csv --target target -o $(VENV)/penguins.nearwood
	$(BIN)/nearwood show $(VENV)/penguins.nearwood

test: $(VENV)/has-test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Lists the kernels and types that the tests use. A wheel ships those.
signatures: $(VENV)/has-test
	$(BIN)/python -m pytest -q --signatures=write

# The wheel is built from the source archive.
wheel: $(VENV)/has-lint
	$(BIN)/python -m build --outdir $(DIST)

bench: $(VENV)/has-bench
	$(BIN)/python -m bench.run $(ARGS)

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'Python 3.11 or newer is needed: make PYTHON=/path/to/it')"
	$(PYTHON) -m venv $(VENV)

# has-NAME records that the extra NAME of pyproject.toml is installed.
$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@$(BIN)/python -c "open('$@', 'w').close()"
