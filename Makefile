# Each target sets up what it needs in .venv. Only Python 3.11 or later and make are required.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: reproduce test lint docs bench scores lowest

reproduce: .venv/installed
	$(BIN)/offpac reproduce --out results/chain $(ARGS)

# Each core has a process of its own, so BLAS gets no threads.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual, in site/. A broken link or a malformed docstring fails the build.
docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

bench: .venv/installed-bench
	$(BIN)/python benchmarks/engine.py
	$(BIN)/python benchmarks/linear.py
	$(BIN)/python benchmarks/exact.py
	$(BIN)/python benchmarks/agents.py
	$(BIN)/python benchmarks/deep.py
	$(BIN)/python benchmarks/solving.py
	$(BIN)/python benchmarks/first_answers.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/sweeps.py

scores: .venv/installed-dev .venv/installed-bench
	$(BIN)/python benchmarks/scores.py
	$(BIN)/python benchmarks/samples.py
	$(BIN)/python benchmarks/control.py
	$(BIN)/python benchmarks/capacity.py
	$(BIN)/python benchmarks/advice.py
	$(BIN)/python benchmarks/rules.py

# In an environment of its own, with every direct dependency at its declared lower bound.
lowest: .venv-lowest/installed
	.venv-lowest/bin/python tests/lowest.py check

.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/lowest.py pins > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install --quiet --no-compile --requirement .venv-lowest/pins.txt --editable .
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("offpac needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# pip would byte-compile on one core, and every package's own tests too. dev includes docs.
.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	-$(BIN)/python -m compileall -qq -j 0 -x /tests/ .venv/lib
	touch $@ .venv/installed $(if $(filter dev,$*),.venv/installed-docs)
