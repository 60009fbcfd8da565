PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint speed gpu-check

demo: .venv/installed
	$(BIN)/sdg-transforms demo

test: .venv/installed
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: .venv/installed
	$(BIN)/pip install -q -e ".[peers]"
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/tables.py

gpu-check: .venv/installed
	$(BIN)/python benchmarks/speed.py --device cuda
	$(BIN)/python benchmarks/tables.py
	$(BIN)/pytest -q -m cuda --junitxml=runs/gpu-check.xml

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
