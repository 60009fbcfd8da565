PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs tables speed scoreboard gpu-bundle gpu-check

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

tables: .venv/installed
	$(BIN)/python -m benchmarks.manual.tables

speed: .venv/installed
	$(BIN)/python -m benchmarks.speed
	$(MAKE) tables

# It skips the runs that RESULTS already holds. To run them all again, give another folder.
# The manual's tables come from the committed results alone.
RESULTS ?= benchmarks/results
SUITES ?= real-scans real-scans-batchnorm real-photos real-small real-speech
scoreboard: .venv/installed
	$(if $(DATA),,$(error Say where the data is: make scoreboard DATA=FOLDER))
	for suite in $(SUITES); do \
		$(BIN)/sdg-transforms bench "$(DATA)" --suite $$suite --out "$(RESULTS)/$$suite" || exit; \
	done
	$(if $(filter benchmarks/results,$(RESULTS)),$(MAKE) tables)

gpu-bundle: .venv/installed
	$(BIN)/python -m benchmarks.gpu.bundle $(DATA)

# It installs nothing from the network: without .venv, it runs in the machine's own Python.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m benchmarks.gpu.check $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
