# Each target sets up what it needs in .venv. All that it asks of the machine is Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: studio demo test lint pictures docs clean

demo: $(VENV)/netdsl.stamp
	$(BIN)/netdsl train specs/penguins.net -o penguins.safetensors
	$(BIN)/netdsl draw penguins.safetensors -o penguins.svg

studio: $(VENV)/studio.stamp
	$(BIN)/netdsl studio $(ARGS)

test: $(VENV)/tools.stamp
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: $(VENV)/tools.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

pictures: $(VENV)/netdsl.stamp
	$(BIN)/python docs/pictures/make.py
	$(BIN)/python docs/make_gallery.py
	$(BIN)/python -m examples.pendulum docs/pictures/pendulum.svg

docs: $(VENV)/docs.stamp
	$(BIN)/mkdocs build

clean:
	rm -rf $(VENV) site penguins.safetensors penguins.svg

# uv installs the rest many times faster than pip.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "netdsl needs Python 3.11 or later: name one, as in `make PYTHON=python3.12`")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

$(VENV)/netdsl.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/studio.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[studio]'
	@touch $@

$(VENV)/docs.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[docs]'
	@touch $@

$(VENV)/tools.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[test,lint]'
	@touch $@
