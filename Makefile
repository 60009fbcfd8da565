PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs speed scoreboard gpu-bundle gpu-check

demo: .venv/installed
	$(BIN)/sdg-transforms demo

test: .venv/installed
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build -q --strict

speed: .venv/installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/tables.py

# It skips the runs that RESULTS already holds. To run them all again, give another folder.
RESULTS ?= benchmarks/results
scoreboard: .venv/installed
	$(if $(DATA),,$(error Say where the data is: make scoreboard DATA=FOLDER))
	for suite in real-scans real-scans-batchnorm real-photos real-small real-speech; do \
		$(BIN)/sdg-transforms bench "$(DATA)" --suite $$suite --out "$(RESULTS)/$$suite" || exit; \
	done
	$(BIN)/python benchmarks/tables.py

gpu-bundle: .venv/installed
	$(BIN)/python benchmarks/gpu_bundle.py $(DATA)

# It installs nothing from the network: without .venv, it runs in the machine's own Python.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) benchmarks/gpu_check.py $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
