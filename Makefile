PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test test-lowest test-cluster bench lint install axe llama

demo: install
	$(BIN)/python -m raysweep.tune --space demo
	$(BIN)/python -m raysweep.report

# The maths against its oracles, the rules and the readers.
QUICK := audit/test_adversary.py audit/test_analyses.py audit/test_calibration.py audit/test_erasure.py \
	verdict/test_leaderboard.py verdict/test_questions.py results space/test_space.py units \
	data/tables/test_exporters.py data/text data/sources/test_notes_table.py data/sources/mimic/test_rules.py \
	models/pooled temporal/test_model.py test_findings.py

quick: lint
	$(BIN)/pytest --numprocesses 2 $(addprefix tests/,$(QUICK))

test: lint
	$(BIN)/python -m compileall -q raysweep
	$(BIN)/pytest --numprocesses 2

test-lowest:
	$(PYTHON) -m venv build/lowest
	build/lowest/bin/pip install --quiet --constraint constraints-lowest.txt --editable '.[dev]'
	build/lowest/bin/pytest --numprocesses 2

# Needs root, and Debian or Ubuntu.
test-cluster: install
	tests/cluster/hosts.sh $(BIN)/pytest -p no:cacheprovider tests/cluster/test_ray_up.py tests/cluster/test_slurm.py

# For example: make bench OPTIONS='--device cuda --notes notes.csv'
bench: install
	$(BIN)/python -m analysis.bench $(OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For the tests of the report's accessibility.
axe:
	npm install --silent --no-save --ignore-scripts --prefix build axe-core@4.11.0

# For the tests of served models.
llama:
	test -x build/llama/bin/llama-server || micromamba create -qy -p $(CURDIR)/build/llama -c conda-forge 'llama.cpp=9222=cpu*'

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps lxt==2.1  # an oracle, whose own requirements are large and not needed
	touch $@
