PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test lint demo bench

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/.examples
	@$(BIN)/python examples/digits.py

bench: $(VENV)/.bench
	@$(BIN)/python benchmarks/against_pytorch.py
	@$(BIN)/python benchmarks/against_pyro.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp file per extra, so that `make demo` does not install the test tools.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
