# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN = $(CURDIR)/.venv/bin

.PHONY: demo test test-newest test-oldest test-free-threaded test-windows test-arm
.PHONY: test-libraries survey lint bench dashboard peers gpu

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

# The tests start over a hundred processes. Each would compile cuwhere's source again, were no
# bytecode kept, and start BLAS threads that spin.
test: .venv/test.installed
	PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 \
		$(BIN)/python -m pytest -n 2 --dist worksteal $(PYTEST)

# Other libraries' own tests, under fuse. SUITES=numpy.ma.tests chooses some.
test-libraries: .venv/test.installed
	$(BIN)/pip install --quiet hypothesis
	$(BIN)/python tests/helpers/their_tests.py $(SUITES)

# The share of other packages' functions that the rewriter takes. PACKAGES=xarray chooses some.
survey: .venv/test.installed
	$(BIN)/python tests/helpers/survey.py $(PACKAGES)

# Other versions and platforms: see docs/platforms.md.
HOST_TESTS = -m pytest -m "not gpu and not hardware and not slow"
FUSE_TESTS = $(addprefix tests/, fuse test_private_interfaces.py test_stored.py)

# The newest Python that Numba supports.
test-newest:
	bash platforms/native.sh newest python=3.14 numpy $(HOST_TESTS) $(FUSE_TESTS) $(PYTEST)

test-free-threaded:
	bash platforms/native.sh free-threaded python-freethreading=3.14 numpy $(HOST_TESTS) $(FUSE_TESTS) $(PYTEST)

test-oldest:
	bash platforms/native.sh oldest python=3.11 "numpy==2.0.*" $(HOST_TESTS) $(FUSE_TESTS) $(PYTEST)

test-windows: | $(BIN)/python
	PYTHON=$(BIN)/python bash platforms/windows.sh $(HOST_TESTS) --ignore=tests/test_project.py --ignore=tests/test_benchmarks.py --ignore=tests/test_dashboard.py $(PYTEST)

test-arm: | $(BIN)/python
	PYTHON=$(BIN)/python bash platforms/arm.sh $(HOST_TESTS) @platforms/arm.txt $(PYTEST)

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --strict --follow-imports=silent --cache-dir=.mypy_cache/user examples/typed.py

bench: peers
	$(BIN)/python -m asv_bench $(BENCH)

# make dashboard DASHBOARD=--full runs the full sweep.
dashboard: peers
	$(BIN)/python -m asv_bench.dashboard $(DASHBOARD)

# What the benchmarks compare with. They skip whatever is absent, so PEERS= saves the download.
PEERS ?= jax torch==2.13.0 pandas xarray "dask[array]"

peers: .venv/bench.installed
	$(if $(PEERS),$(BIN)/pip install --quiet $(PEERS))

# Installs nothing: it uses the Python that has CuPy. docs/performance.md lists its variables.
gpu:
	PYTHON=$(PYTHON) sh asv_bench/gpu.sh $(STEPS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# With an NVIDIA driver, CuPy comes too, for the CUDA version that the driver supports.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\).*/,cuda\1/p')

.venv/%.installed: pyproject.toml setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*$(CUDA)]"
	touch $@
