PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed .venv/kernel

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
