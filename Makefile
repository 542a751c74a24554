# Each target first sets up what it needs in .venv.

BIN := .venv/bin
# Any Python from 3.12 will do. Where pyenv has one, it need not be the default.
PYTHON ?= $(shell for p in python3 python3.12 python3.13 python3.14 \
	$$HOME/.pyenv/versions/3.*/bin/python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: example test lint docs benchmark floors

example: .venv/.examples
	$(BIN)/python examples/flight_crew.py

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

benchmark: .venv/.benchmark
	$(BIN)/python -m benchmarks $(AREAS)

# Runs the tests on the oldest versions that pyproject.toml allows.
floors: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/floors
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/floors \
		--resolution lowest-direct --editable ".[dev]"
	OMP_NUM_THREADS=1 .venv/floors/bin/pytest -n auto --dist loadfile

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "Python 3.12 or newer is needed: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.examples .venv/.dev .venv/.benchmark: .venv/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[$*]"
	touch $@
