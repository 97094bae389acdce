PYTHON ?= python3
BIN := .venv/bin
# Where a wrapper that confines a command to loopback lies beside the checkout, Ray starts inside it.
SANDBOX ?= $(wildcard ../shared/bin/loopback-only)

.PHONY: quickstart test test-fast lint wheel

quickstart: .venv/installed
	$(SANDBOX) $(BIN)/mcm run quickstart

test: .venv/installed-dev
	$(SANDBOX) $(BIN)/pytest --numprocesses 3 --dist worksteal

test-fast: .venv/installed-dev
	$(SANDBOX) $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow and not ray"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/installed
	rm -rf build dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	cp constraints.txt dist/

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch .venv/installed $@
