PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks

demo: $(VENV)/.base
	$(BIN)/resnet-keras classify

# Two processes share the work, so neither may take a whole GPU.
test: $(VENV)/.dev
	TF_FORCE_GPU_ALLOW_GROWTH=true $(BIN)/pytest -n 2 --dist loadfile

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
