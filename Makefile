PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow test-browser test-packaging unit e2e e2e-slow e2e-kind kind-up kind-down
.PHONY: soak bench bench-plot compare-nomad compare-templates compare-compose lint format crds

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	$(BIN)/python -m compileall -q operator  # Under PYTHONDONTWRITEBYTECODE, each command would compile it anew.
	touch $@

demo: install
	$(BIN)/stowage demo

test: install
	$(BIN)/pytest -q -n 3 --dist loadfile -m 'not slow'

test-slow: install
	$(BIN)/pytest -q -n 3 --dist loadfile -m slow

test-browser: install
	$(BIN)/pytest -q tests/browser

test-packaging: install
	$(BIN)/pytest -q tests/packaging

unit: install
	$(BIN)/pytest -q -n 2 tests/unit

e2e: install
	$(BIN)/python hack/cluster.py run -- $(BIN)/pytest -q -m 'not slow' tests/e2e
	$(BIN)/pytest -q tests/hack

e2e-slow: install
	$(BIN)/python hack/cluster.py run -- $(BIN)/pytest -q -m slow tests/e2e

e2e-kind: install
	$(BIN)/python hack/kind.py run -- $(BIN)/pytest -v --durations=0 --durations-min=30 tests/e2e

kind-up: install
	$(BIN)/python hack/kind.py up

kind-down: install
	$(BIN)/python hack/kind.py down

soak: install
	$(BIN)/pytest -q -s -p tests.integration.conftest tests/soak

bench: install
	$(BIN)/python hack/bench/run.py $(BENCH)

bench-plot: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[plot]'
	$(BIN)/python hack/bench/plot.py

compare-nomad: install
	$(BIN)/python hack/compare_with_nomad.py $(COMPARE)

compare-templates: install
	$(BIN)/python hack/compare_templates.py

compare-compose: install
	$(BIN)/python hack/compose_peers/run.py $(COMPARE)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy hack/kind.py hack/release.py
	$(BIN)/lint-imports
	$(BIN)/python hack/lint_scripts.py
	$(BIN)/python hack/generate_crds.py --check

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

crds: install
	$(BIN)/python hack/generate_crds.py
