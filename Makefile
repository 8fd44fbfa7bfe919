PYTHON ?= python3
VENV := .venv
CONSTRAINTS := constraints.txt
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
DOCS_INSTALLED := $(VENV)/.docs-installed
PRETRAINED := qiskit_qap/models/pretrained

.PHONY: demo test test-oldest lint docs tutorials weights

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

# The same tests in an environment of their own, with the oldest version of each dependency that we declare.
test-oldest: .venv-oldest/constraints.txt
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=$<

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(DOCS_INSTALLED)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs docs/_build/html

# Leaves the notebooks as they are. To renew their outputs: make tutorials NOTEBOOK_FLAGS=--inplace
tutorials: $(DOCS_INSTALLED)
	$(BIN)/jupyter-execute --timeout=180 $(NOTEBOOK_FLAGS) tutorials/*.ipynb

weights: $(INSTALLED)
	$(BIN)/qiskit-qap train --blocks 32 --size 4 --size 5 --size 6 --steps 3000 --out $(PRETRAINED)/simulator.json
	$(BIN)/qiskit-qap train --blocks 4 --size 4 --restarts 4 --learning-rate 0.08 --out $(PRETRAINED)/shallow.json
	$(BIN)/qiskit-qap train --model compact-qnn --problem tsp,flow-distance,matching,lawler \
		--size 2 --size 3 --size 4 --size 5 --size 6 --instances 2000 --batch-size 128 --steps 3000 --out $(PRETRAINED)/compact.json

$(INSTALLED): pyproject.toml $(CONSTRAINTS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c $(CONSTRAINTS) -e ".[dev]"
	touch $@

$(DOCS_INSTALLED): $(INSTALLED)
	$(BIN)/python -m pip install --quiet -c $(CONSTRAINTS) -e ".[docs]"
	touch $@

.venv-oldest/constraints.txt: pyproject.toml .ci/oldest_versions.py
	mkdir -p $(@D)
	$(PYTHON) .ci/oldest_versions.py > $@
