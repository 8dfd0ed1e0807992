PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv/floors

.PHONY: demo test test-heavy test-floors lint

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
	$(BIN)/python -m pytest -q -rfEs -n auto -m heavy

# The tests with each dependency at the oldest version that pyproject.toml allows. Those that use the
# MCP and cloud SDKs are left out, since these SDKs need a newer pydantic or botocore than agentrr.
test-floors: $(BIN)/.installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip compile --quiet --python $(FLOORS) --resolution lowest-direct pyproject.toml \
		> $(FLOORS)/pins.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(FLOORS) -r $(FLOORS)/pins.txt -e . \
		anthropic hypothesis markdown-it-py openai prometheus-client pytest pytest-xdist scipy
	$(FLOORS)/bin/python -m pytest -q -rfEs -n auto -m "not heavy" \
		$$(grep -rlE '^from (mcp|google.genai|support.cloud_sdks)\b' tests | sed 's/^/--ignore=/')

lint: $(BIN)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
