PYTHON ?= python3
BIN := .venv/bin

MAKEFLAGS += --jobs=2

.PHONY: demo test lint pytest gpu

demo: .venv/installed
	$(BIN)/mvhoi demo --overwrite

# For example: make gpu GPU="swap speed-1.3b --case CASE", or GPU=--tiny without a GPU.
gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py $(GPU)

test: lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[web,train,dev]"
	@# pip compiles on one core. Some libraries hold files for other versions of Python, which fail.
	$(BIN)/python -m compileall -qq -j0 .venv/lib || true
	touch $@
