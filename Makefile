# Each target first installs what it needs into .venv.
# To use an environment that you manage yourself, name it: `make test VENV=path`. Nothing is installed there.
VENV = .venv
BASE_PYTHON ?= python3
QUARTO_ENV ?= .venv-quarto

BIN := $(abspath $(VENV))/bin
PYTHON := $(BIN)/python
export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)

needs = $(if $(filter file,$(origin VENV)),$(addprefix $(VENV)/installed-,$(1)))
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
PYTEST = $(ONE_THREAD) $(PYTHON) -m pytest -n 2 --dist worksteal --durations 10
BENCHMARKS = $(basename $(notdir $(shell grep -l '__name__ == "__main__"' benchmarks/*.py)))
ifeq ($(shell command -v quarto),)
QUARTO = $(QUARTO_ENV)/bin/quarto
WITH_QUARTO = micromamba run -p $(abspath $(QUARTO_ENV))
endif

.PHONY: help demo test test-full lint sync-check export readme docs paper course slides test-course bench bench-quick
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1: /p' Makefile

demo: $(call needs,package) ## Distil a simulated vendor's model, offline
	$(PYTHON) -m aid_nb demo

test: lint sync-check $(call needs,dev peers dask) ## Lint, check types and exports, run the quick tests
	$(PYTEST) -m "not slow"

test-full: test servers .venv-lowest/installed $(call needs,models) ## Also run the lessons, real servers, a browser and the lowest versions
	$(PYTEST) -m slow

lint: $(call needs,dev peers dask)
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

sync-check: $(call needs,dev)
	bash tools/check_sync.sh

export: readme ## Write aid_nb/ and README.md from the notebooks
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

readme: $(call needs,dev) ## Write README.md from nbs/index.ipynb
	$(PYTHON) -m tools.readme

docs: $(call needs,dev) $(QUARTO) ## Build the site into _docs/ and check its links
	rm -rf _proc
	$(WITH_QUARTO) $(BIN)/nbdev-docs --n-workers 0
	$(PYTHON) -m tools.check_site

paper: $(call needs,dev) ## Rerun the paper's experiments and redraw their chapter; resumes; MIMIC=folder adds that task
	$(ONE_THREAD) $(PYTHON) -m benchmarks.paper $(if $(MIMIC),--mimic "$(MIMIC)")
	$(BIN)/nbdev-test nbs/05_experiments.ipynb --n-workers 0 --save
	$(BIN)/nbdev-clean --fname nbs/05_experiments.ipynb

course: $(call needs,dev) ## Write the students' copies of the lessons into build/course/
	$(PYTHON) -m tools.course

slides: $(call needs,dev) $(QUARTO) ## Write a deck for each lesson into build/slides/
	$(PYTHON) -m tools.slides
	$(WITH_QUARTO) quarto render build/slides

test-course: $(call needs,dev) ## Run the lessons, and try right and wrong answers on their checks
	$(PYTEST) tests/test_course.py

bench: $(call needs,dev peers dask models) ## Run every benchmark and store its results (hours)
	set -e; for name in $(BENCHMARKS); do $(PYTHON) -m benchmarks.$$name; done

bench-quick: $(call needs,dev peers dask models) ## Run a small case of every benchmark and store nothing
	set -e; for name in $(BENCHMARKS); do $(PYTHON) -m benchmarks.$$name --quick; done

# The tested torch comes first, so that pip does not choose a larger build to satisfy the range.
$(VENV)/installed-package: settings.ini setup.py pyproject.toml
	$(BASE_PYTHON) -m venv $(VENV)
	$(PYTHON) -m pip install --quiet $$(grep -o 'torch==.*' settings.ini) --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed-package
	$(PYTHON) -m pip install --quiet --editable '.[dev,$*]'
	touch $@

# The lowest versions that settings.ini allows. torch is borrowed, since its older builds take gigabytes.
.venv-lowest/installed: settings.ini
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	echo torch >$(@D)/borrowed.txt
	$(UV) pip install --quiet --python $(@D) --resolution lowest-direct --excludes $(@D)/borrowed.txt \
		--requirements pyproject.toml --extra dask
	$(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("purelib"))' >$$(echo $(@D)/lib/*/site-packages)/borrowed.pth
	touch $@

$(QUARTO_ENV)/bin/quarto:
	@command -v micromamba >/dev/null || { echo "Install Quarto (quarto.org) or micromamba first."; exit 1; }
	micromamba create --yes --quiet -p $(abspath $(QUARTO_ENV)) -c conda-forge 'quarto>=1.9'

include tests/servers.mk
