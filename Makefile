# Every target sets up what it needs in .venv and .cache. To choose the interpreter: make test PYTHON=python3.12

BIN := .venv/bin
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$python && exit; done; echo python3)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
PORT ?= 8080
QUICK_TESTS ?= -n auto --ignore=tests/integration
# An editable install points at one checkout, and several may share a .cache.
FLOORS := .cache/floors/$(firstword $(shell pwd -P | cksum))
# Tests start hundreds of processes. Without cached bytecode, each would compile all of pacc again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-floors test-integration lint bench local-model
# Two installs into one environment would collide.
.NOTPARALLEL:

help:
	@echo "make demo              Run an example plan. It needs no key and no server."
	@echo "make test              Run the tests."
	@echo "make test-floors       Run them on the oldest dependencies that pyproject.toml allows."
	@echo "make test-integration  Install real servers and a small model, and test against them."
	@echo "make lint              Check style, types and imports."
	@echo "make bench             Measure pacc beside its peers. For some rows: make bench ROWS=\"memory skew\""
	@echo "make local-model       Serve the small model on 127.0.0.1:$(PORT)."

demo: .venv/runtime-installed
	$(BIN)/pacc run examples/demo/todo_report.plan

test: .venv/dev-installed
	$(BIN)/pytest $(QUICK_TESTS)

test-floors: $(FLOORS)/installed
	$(FLOORS)/env/bin/pytest $(QUICK_TESTS)

test-integration: .venv/dev-installed
	@for script in tests/integration/setup/*.sh; do PYTHON=$(BIN)/python bash "$$script" || exit; done
	$(BIN)/pytest tests/integration

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/runtime-installed
	@PYTHON=$(BIN)/python bash tests/integration/setup/peers.sh
	@PYTHONPATH=benchmarks $(BIN)/python -m speed $(ROWS)

local-model: | $(BIN)/pip
	@PYTHON=$(BIN)/python bash tests/integration/setup/local_model.sh
	@$(BIN)/python tests/integration/local_model/serve.py --port $(PORT)

# pip is the last thing that `venv` writes, so an environment left half made is made again.
$(BIN)/pip:
	@"$(PYTHON)" -c '$(NEW_ENOUGH)' 2>/dev/null || { \
		echo "pacc needs Python 3.11 or newer, but \`$(PYTHON)\` is $$("$(PYTHON)" --version 2>/dev/null || echo missing)." >&2; \
		echo "Install a newer one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11" >&2; exit 1; }
	"$(PYTHON)" -m venv .venv

.venv/runtime-installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/runtime-installed

# pip cannot choose the oldest versions. The environment is made anew, since uv keeps a newer version that it finds.
$(FLOORS)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --upgrade --target $(FLOORS)/uv 'uv==0.13.*'
	$(BIN)/python -m venv --clear --without-pip $(FLOORS)/env
	$(FLOORS)/uv/bin/uv pip install --quiet --system-certs --compile-bytecode --python $(FLOORS)/env \
		--resolution lowest-direct --editable '.[dev-tests]'
	@touch $@
