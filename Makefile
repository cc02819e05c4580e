# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN = $(CURDIR)/.venv/bin

.PHONY: demo test lint bench dashboard gpu

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

test: .venv/test.installed
	$(BIN)/python -m pytest -n 2 $(PYTEST)

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/bench.installed
	$(BIN)/python -m asv_bench

dashboard: .venv/bench.installed
	cd asv_bench && $(BIN)/asv machine --yes && $(BIN)/asv run $(ASV) && $(BIN)/asv publish
	@echo "To view it: cd asv_bench && $(BIN)/asv preview"

# Installs nothing: it uses the Python that has CuPy.
gpu:
	PYTHON=$(PYTHON) sh asv_bench/gpu.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

# With an NVIDIA driver, CuPy comes too, for the CUDA version that the driver supports.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\).*/,cuda\1/p')

.venv/%.installed: pyproject.toml setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*$(CUDA)]"
	touch $@
