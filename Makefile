PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-cluster lint install

demo: install
	$(BIN)/python -m raysweep.tune --space demo
	$(BIN)/python -m raysweep.report

test: lint
	$(BIN)/pytest

# Needs root, and Debian or Ubuntu.
test-cluster: install
	tests/cluster/hosts.sh $(BIN)/pytest -p no:cacheprovider tests/cluster/test_ray_up.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
