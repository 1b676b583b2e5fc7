PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
BIN := $(VENV)/bin

.PHONY: run install test lint bench

run: install  # the renin study, or another command: make run ARGS="model=sir"
	$(BIN)/pinnbio $(ARGS)

install: $(VENV)/.installed

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install $(PEERS)/.installed
	PINNBIO_PEER_PYTHON=$(PEERS)/bin/python $(BIN)/python -m scripts.bench $(ARGS)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

$(PEERS)/.installed: constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --constraint constraints.txt torch "deepxde==1.15.*"
	touch $@
