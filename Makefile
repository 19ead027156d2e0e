PYTHON ?= python3
BIN := .venv/bin

.PHONY: install deep demo test lint

install: .venv/installed .venv/kernel

# The optional extra, at the versions that CI tests.
deep: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch==2.13.0 transformers==5.27.1

demo: install
	$(BIN)/gpsim demo

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# numba notices a change to a function's own file, but not to another file compiled into it.
.venv/kernel: .venv/installed gpsim/operators.py $(wildcard gpsim/kernel/*.py)
	rm -f gpsim/kernel/__pycache__/*.nb[ci]
	touch $@
