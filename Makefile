PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-heavy lint

$(BIN)/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q cli core formats
	touch $@

demo: $(BIN)/.installed
	PATH="$(CURDIR)/$(BIN):$$PATH" sh fixtures/demo.sh

test: $(BIN)/.installed
	$(BIN)/python -m pytest -q -rfEs -n auto -m "not heavy"

test-heavy: $(BIN)/.installed
	$(BIN)/python -m pytest -q -rfEs -m heavy

lint: $(BIN)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
