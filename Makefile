PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint speed dist

run: .venv/installed
	$(BIN)/amend tune --dataset demo --preset paper --trials 6
	@echo "To have the amend command in this shell:  . $(BIN)/activate"

# The linters run beside the tests, on the time that those spend waiting for servers.
test: .venv/installed
	nice $(MAKE) lint & $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder; tests=$$?; wait $$! && exit $$tests

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

speed: .venv/installed
	$(BIN)/python -m benchmarks

dist: .venv/installed
	$(BIN)/hatchling build --target wheel --directory dist
	$(BIN)/python -m amendflow.serving.wheel dist

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
