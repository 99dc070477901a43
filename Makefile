PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet -c constraints.txt
SIDE_BY_SIDE := -q -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-bounds test-rest lint site speed test-frameworks test-lowest

demo: .venv/.base
	$(BIN)/servicezoo compose

test: .venv/.dev
	$(MAKE) --jobs 2 test-rest lint site test-bounds

test-rest: .venv/.dev
	$(BIN)/pytest $(SIDE_BY_SIDE) --ignore tests/test_properties.py

test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q tests/test_properties.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

site: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

speed: .venv/.dev .venv-peers/.done
	@$(BIN)/python benchmarks/speed/run.py --peers .venv-peers/bin/python

# RLlib pins its own gymnasium and BenchMARL its own TorchRL, so these get environments of their own.
test-frameworks:
	$(PYTHON) -m venv .venv-frameworks
	.venv-frameworks/bin/python -m pip install --quiet -c constraints.txt -e . torch "ray[rllib]" torchrl pytest
	.venv-frameworks/bin/pytest -q -m frameworks -k "not benchmarl" tests/test_frameworks.py
	$(PYTHON) -m venv .venv-benchmarl
	.venv-benchmarl/bin/python -m pip install --quiet -c constraints.txt -e ".[sb3]" benchmarl pytest
	.venv-benchmarl/bin/pytest -q -m frameworks -k benchmarl tests/test_frameworks.py

test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python tests/lowest_versions.py > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install --quiet -c constraints.txt -c .venv-lowest/pins.txt -e ".[test]"
	.venv-lowest/bin/pytest $(SIDE_BY_SIDE)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(PIP) -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e ".[dev]"
	touch $@

.venv-peers/.done: benchmarks/speed/peer-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r $<
	touch $@
