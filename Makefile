# Each target installs what it needs into $(VENV), at the versions in constraints.txt.
# ARGS goes to the command: make serve ARGS="--port 9000", make test ARGS="-k export".
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt

.PHONY: serve test lint format bench chaos soak memory hangs lock

serve: $(VENV)/.has-service
	$(BIN)/logitd serve $(ARGS)

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: $(VENV)/.has-peers
	$(BIN)/python -m benchmarks $(ARGS)

chaos soak memory hangs: $(VENV)/.has-test
	$(BIN)/python -m tests.drills.$@ $(ARGS)

# Follows pyproject.toml and keeps the other versions. ARGS=--upgrade takes the newest of all.
lock: | $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --all-extras \
		--python-version $(VERSION) pyproject.toml --output-file constraints.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c '' || { echo 'logitd needs Python $(VERSION). Name it: make PYTHON=/path/to/python'; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-service: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing logitd into $(VENV). The first time takes a minute or two."
	$(INSTALL) --editable .
	@touch $@

# These stay out of the lock, where optbinning's solver would hold protobuf back.
$(VENV)/.has-peers: $(VENV)/.has-test
	$(BIN)/python -m pip install --quiet --disable-pip-version-check interpret-core optbinning
	@touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing logitd and its $* tools into $(VENV). The first time takes a few minutes."
	$(INSTALL) --editable '.[$*]'
	@touch $@ $(VENV)/.has-service
