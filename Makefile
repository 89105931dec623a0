PYTHON ?= python3
BIN := .venv/bin
LAYERS := cli flows tasks models datasets configs solvers

.PHONY: run test lint

run: .venv/.demo
	$(BIN)/lassoflow train --config demo

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev build/namespace
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# mypy cannot follow an editable install's import hook, so it reads the layers through links.
build/namespace:
	mkdir -p $@/lassoflow
	for layer in $(LAYERS); do ln -s ../../../$$layer $@/lassoflow/$$layer; done
