PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

MAKEFLAGS += --jobs=2

.PHONY: demo test lint pytest gpu graphs

# The demo alone needs no PyTorch, so it makes do with a light install.
demo: $(if $(wildcard .venv/installed)$(filter-out demo,$(MAKECMDGOALS)),.venv/installed,.venv/light)
	$(BIN)/mvhoi demo --overwrite

# For example: make gpu GPU="swap speed-1.3b --case CASE", or GPU=--tiny without a GPU.
gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py $(GPU)

# After a change to a network of the default swap.
graphs: .venv/installed
	$(BIN)/python tools/export_graphs.py

test: lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.venv/light: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) ".[web]"
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) ".[web,train,dev]" --no-compile
	@# pip would compile on one core, and the libraries' tests too. Files for other versions of Python fail.
	$(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib || true
	touch $@
