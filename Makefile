PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test analyse pytest install

demo: install
	$(BIN)/evoalloc run scheduling --budget 50

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(MAKE) --no-print-directory -j 2 analyse pytest

# It runs beside the tests, which leave a core idle whenever they wait for a server.
analyse: .venv/dev
	$(BIN)/mypy
	$(BIN)/lint-imports

# Three workers keep two cores busy, as many tests wait for a process.
# A sandbox writes no bytecode, so each of hundreds would compile its own source.
pytest: .venv/dev
	$(BIN)/python -m compileall -q evoalloc evoalloc_core flows storage tasks
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

install: .venv/product

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "EvoAlloc needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/product
