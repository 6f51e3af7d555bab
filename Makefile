# Every target sets up what it needs in .venv. SETUP=no uses the present environment instead.
PYTHON ?= python3
SETUP ?= yes
PYTEST_ARGS ?=

comma := ,
GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo yes)
CUDA12 := $(shell nvidia-smi 2>/dev/null | grep -q 'CUDA Version: 12' && echo yes)
EXTRAS := dev$(if $(GPU),$(comma)gpu)$(if $(CUDA12),$(comma)cuda12)
PYTEST := -m pytest -n auto --maxprocesses 12 --dist worksteal
LOWEST := build/lowest

ifeq ($(SETUP),no)
RUN := $(PYTHON)
else
RUN := .venv/bin/python
PIP := $(RUN) -m pip install --quiet --disable-pip-version-check
READY := .venv/ready-$(EXTRAS)
PEERS := $(if $(GPU),.venv/ready-peers$(if $(CUDA12),12))
endif

.PHONY: run setup test lowest sweep lint bench golden winners stale clean

run: $(READY)
	$(RUN) -m examples.tour

setup: $(READY)

test: $(READY) $(PEERS)
	$(RUN) $(PYTEST) $(PYTEST_ARGS)

# The tests on the lowest versions that setup.cfg declares, in an environment of their own.
lowest: $(LOWEST)/ready
	$(LOWEST)/bin/python $(PYTEST) $(PYTEST_ARGS)

sweep: $(READY)
	$(RUN) $(PYTEST) tests/test_variants.py --kerngen-cover=all \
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

# uv takes a third of pip's time, but not its settings. So pip serves if those name an index, or if uv fails.
.venv/ready-dev: setup.cfg pyproject.toml | .venv/bin/python
	! $(RUN) -m pip config list | grep -Eq '\.(index-url|no-index)=' && $(PIP) uv && \
		$(RUN) -m uv pip install --quiet --editable '.[dev]' || $(PIP) --editable '.[dev]'
	$(RUN) -m compileall -qq -j 0 -x '/(tests|mypyc?|fontTools)/' .venv/lib || true
	touch '$@'

.venv/ready-%: setup.cfg pyproject.toml | .venv/bin/python
	$(PIP) --editable '.[$*]'
	touch '$@'

$(LOWEST)/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST)/bin/python --resolution lowest-direct \
		--extra cluster --extra cuda12 --extra report $(if $(GPU),--extra gpu) \
		setup.cfg --output-file $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python \
		--requirements $(LOWEST)/versions.txt --editable '.[dev]'
	touch '$@'
