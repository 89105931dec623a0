PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install
LAYERS := cli flows tasks tracking training models datasets configs solvers core

.PHONY: test-all run test test-quick test-generic lint docs wheel-check fuzz bench

run: .venv/.demo
	$(BIN)/lassoflow train --config demo

# Three workers keep two cores busy, since tests of servers spend much of their time waiting.
test: .venv/.dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "not long"

test-all: .venv/.dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

test-quick: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

docs: .venv/.dev
	$(BIN)/python docs/generate.py

# The solvers, compiled for a CPU with no wide vectors.
test-generic: .venv/.dev
	NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=build/generic-cache $(BIN)/pytest tests/solvers

lint: .venv/.dev build/namespace
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/.dev
	$(BIN)/python tests/packaging/check_wheel.py

# Bounds checks change the kernels, so they get a cache of their own.
fuzz: .venv/.dev
	LASSOFLOW_FUZZ_EXAMPLES=2000 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/fuzz-cache \
		$(BIN)/pytest tests/datasets/readers/test_properties.py

bench: .venv/.bench .venv-peers/.ready .venv-optbinning/.ready
	$(BIN)/python -m benchmarks.path $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable '.[$*]'
	touch $@

# adelie pins an old numpy, and multicore LIBLINEAR installs under the plain one's name.
.venv-peers/.ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet adelie celer glum liblinear-multicore scipy skglm snapml \
		catboost interpret-core lightgbm pandas
	touch $@

# OptBinning needs a newer numpy than adelie allows.
.venv-optbinning/.ready:
	$(PYTHON) -m venv .venv-optbinning
	.venv-optbinning/bin/pip install --quiet optbinning
	touch $@

# mypy cannot follow an editable install's import hook, so it reads the layers through links.
build/namespace:
	mkdir -p $@/lassoflow
	for layer in $(LAYERS); do ln -s ../../../$$layer $@/lassoflow/$$layer; done
