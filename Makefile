PYTHON ?= python3
BIN = .venv/bin
PACKAGES = corpus harvest features learning stages cluster app

.PHONY: demo test lint docs bench clean

demo: .venv/.installed
	$(BIN)/voxmine demo

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types && ln -sfn ../.. build/types/voxmine
	MYPYPATH=build/types $(BIN)/mypy $(PACKAGES:%=-p voxmine.%)

docs: .venv/.installed
	$(BIN)/python -m voxmine.features.reference > docs/feature-reference.md

bench: .venv/.installed-bench

clean:
	rm -rf .venv build *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "voxmine needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@ .venv/.installed
