PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Importing the old names adds their spellings for the whole process, so these tests get their own.
LEGACY := brickutils/compat tests/compat tests/conformance tests/cli/test_check.py
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist worksteal

.PHONY: test lint demo bench docs test-wheel test-newest test-gpt2

# Compiled first, or under PYTHONDONTWRITEBYTECODE each child process would compile the package.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q brickutils
	$(PYTEST) $(addprefix --ignore=,$(LEGACY))
	$(PYTEST) $(LEGACY)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/circles.py brickutils

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict --quiet

test-wheel:
	PYTHON=$(PYTHON) .ci/wheel

# Unlike `make test`, this downloads a model, of 350 MB.
test-gpt2: $(VENV)/.pretrained
	$(BIN)/python .ci/real_gpt2.py

# On a Python from 3.12 on, which gets the newest PyTensor: make test-newest PYTHON=python3.13
test-newest:
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 12) and 'Pass a newer PYTHON.')"
	$(MAKE) VENV=.venv-newest test

demo: $(VENV)/.plain
	@$(BIN)/python examples/digits.py

bench: $(VENV)/.bench
	@$(BIN)/python benchmarks/against_pytorch.py
	@$(BIN)/python benchmarks/pretrained_resnet.py
	@$(BIN)/python benchmarks/first_step.py
	@$(BIN)/python benchmarks/diagnosis_cost.py
	@$(BIN)/python benchmarks/against_pyro.py
	@$(BIN)/python benchmarks/pretrained_gpt2.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# One stamp file per extra, so that `make demo` does not install the test tools.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
