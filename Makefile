PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint speed dist

run: .venv/installed example/links.csv
	$(BIN)/amend tune --name fraud --nodes example/accounts.csv --edges example/links.csv \
		--time-column joined --score-after 1d --trials 6
	@echo "To have the amend command in this shell:  . $(BIN)/activate"

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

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

example/links.csv: | .venv/installed
	mkdir -p example
	cd example && ../$(BIN)/python -m amendflow.data.example fraud

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
