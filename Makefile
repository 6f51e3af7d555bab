# Every target sets up what it needs in .venv. SETUP=no uses the present environment instead.
PYTHON ?= python3
SETUP ?= yes
PYTEST_ARGS ?=

comma := ,
GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo yes)
EXTRAS := dev$(if $(GPU),$(comma)gpu)

ifeq ($(SETUP),no)
RUN := $(PYTHON)
else
RUN := .venv/bin/python
READY := .venv/ready-$(EXTRAS)
PEERS := $(if $(GPU),.venv/ready-peers)
endif

.PHONY: run test sweep lint bench golden winners stale clean

run: $(READY)
	$(RUN) -m examples.tour

test: $(READY) $(PEERS)
	$(RUN) -m pytest -n auto --maxprocesses 12 $(PYTEST_ARGS)

sweep: $(READY)
	$(RUN) -m pytest -n auto --maxprocesses 12 tests/test_variants.py --kerngen-cover=all \
		-m '$(if $(GPU),gpu,not gpu)' $(PYTEST_ARGS)

lint: $(READY)
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(RUN) -c 'from importlinter.cli import lint_imports_command as run; run()'

bench: $(READY) $(PEERS)
	$(RUN) -m benchmarks $(BENCH_ARGS)

golden: $(READY)
	for file in tests/golden/*.cu; do $(RUN) -m kerngen show $$(basename $$file .cu) > $$file || exit 1; done

winners: $(READY)
	$(RUN) -m winners.remake

stale: $(READY)
	$(RUN) -m kerngen winners --shipped --stale

clean:
	rm -rf .venv build dist *.egg-info

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/ready-%: setup.cfg pyproject.toml | .venv/bin/python
	$(RUN) -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch '$@'
