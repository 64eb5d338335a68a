PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# Two processes share the work, so neither may take a whole GPU.
PYTEST := TF_FORCE_GPU_ALLOW_GROWTH=true $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow lint notebooks

demo: $(VENV)/.base
	$(BIN)/resnet-keras classify

test: $(VENV)/.dev
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(VENV)/.dev
	$(BIN)/python notebooks/execute.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

$(VENV)/.dev: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -e '.[test,lint]'
	touch $@
