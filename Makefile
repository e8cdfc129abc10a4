PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench lock

run: .venv/.runtime
	@$(BIN)/toolhub serve --demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 3 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	TOOLHUB_HOME=build/lint-home $(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m bench.hello $(ARGS)

# Needs uv.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--all-extras --group dev -c requirements.txt -o requirements-dev.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Toolhub needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: requirements.txt pyproject.toml | $(BIN)/python
	@echo "Installing Toolhub into .venv"
	@$(BIN)/python -m pip install -q -r requirements.txt -e .
	@touch $@

.venv/.dev: requirements-dev.txt .venv/.runtime
	@echo "Installing the test tools into .venv"
	@$(BIN)/python -m pip install -q -r requirements-dev.txt
	@touch $@
