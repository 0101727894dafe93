PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install install-dev demo test lint gpu-check

install: .venv/installed
install-dev: .venv/installed-dev

demo: install
	$(BIN)/raysweep run demo

test: install-dev
	$(BIN)/pytest

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# With the Python at hand, which on a GPU host may be offline. Writes outputs/gpu-check.json.
gpu-check:
	$(PYTHON) -m tests.gpu_check

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
