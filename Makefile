PYTHON ?= python3
NEWEST_PYTHON ?= python3.14
VENV ?= .venv
PORT ?= 8000
SEED ?= 1
JOBS ?= 5000
FAULTS ?= 120
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# More workers than a small machine has cores, since the tests on real processes mostly wait.
PYTEST := $(BIN)/python -m pytest --numprocesses=3 --dist=worksteal
# The markers of the tests that run on each database. CI has its own.
ON_SQLITE ?= not slow
ON_POSTGRES ?= postgres
# Otherwise each process that a test starts would compile Django anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo shop test test-newest test-core lint docs messages upgrade-fixture bench chaos chaos-mutants chaos-redis

demo: $(VENV)/.runtime
	$(BIN)/ezflow demo --port $(PORT)

shop: $(VENV)/.runtime
	PORT=$(PORT) $(BIN)/python examples/shop/manage.py runshop

test: $(VENV)/.dev
	EZFLOW_TEST_DATABASE=sqlite $(PYTEST) -m "$(ON_SQLITE)"
	EZFLOW_TEST_DATABASE=postgres $(PYTEST) -m "$(ON_POSTGRES)"

# constraints.txt pairs this Python with the newest Django.
test-newest:
	@$(NEWEST_PYTHON) -V || { echo "Name a Python 3.14: make $@ NEWEST_PYTHON=PATH"; exit 1; }
	$(MAKE) test-core PYTHON=$(NEWEST_PYTHON) VENV=$(VENV)/newest

test-core: $(VENV)/.dev
	EZFLOW_TEST_DATABASE=sqlite $(PYTEST) -m core
	EZFLOW_TEST_DATABASE=postgres $(PYTEST) tests/db tests/queue

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

docs: $(VENV)/.dev
	$(BIN)/python -m tools.reference

messages: $(VENV)/.dev
	$(BIN)/python -m tools.messages

upgrade-fixture: $(VENV)/.dev
	$(BIN)/python -m tests.upgrade.write $(if $(FORCE),--force)

bench: $(VENV)/.dev $(VENV)/rivals/.installed
	$(BIN)/python -m benchmarks.compare $(VENV)/rivals

chaos: $(VENV)/.dev
	$(BIN)/python -m chaos --seed $(SEED) --jobs $(JOBS) --faults $(FAULTS)

chaos-mutants: $(VENV)/.dev
	$(BIN)/python -m chaos.mutants --seed $(SEED)

chaos-redis: $(VENV)/.dev
	$(BIN)/python -m chaos.redis_outage

# Restate's makers publish its server on npm.
RESTATE = $(shell node -p '`@restatedev/restate-server-$${process.platform}-$${process.arch}@1.8.1`')

$(VENV)/rivals/.installed: benchmarks/rivals/requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	cd $(@D) && tar -xzf "$$(npm pack --silent $(RESTATE))"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("EzFlow needs Python 3.11 or later, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing EzFlow into $(VENV)"
	@$(INSTALL) --no-compile --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing EzFlow and its test tools into $(VENV)"
	@$(INSTALL) --no-compile --editable '.[dev]'
	@touch $@ $(VENV)/.runtime
