PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-extended test-lower-bounds install lint

demo: runs/demo/report.html

runs/demo/report.html: | .venv/installed
	$(BIN)/python -m monai.bundle run training --config_file configs/train.yaml

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup -m "not extended"

test-extended: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m extended

test-quick: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "not slow and not network"

test-lower-bounds: .venv-lower/installed
	OMP_NUM_THREADS=1 .venv-lower/bin/pytest -n 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,video,onnx]'
	touch $@

.venv-lower/installed: pyproject.toml scripts/print_lower_bounds.py
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python scripts/print_lower_bounds.py > $(@D)/constraints.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/constraints.txt --editable '.[test,video,onnx]'
	touch $@

-include bundle/apps.mk
