# Every target makes the environment that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
MODES ?= interpreter effects mutation glsl-mutation round-trip opencl glsl cuda wgsl opencl-kernels glsl-kernels cuda-kernels wgsl-kernels opencl-standalone glsl-standalone wgsl-standalone textures broadcasts scatters dense validity reference
SEEDS ?= 0:
FUZZ_SECONDS ?= 600
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-wheel fuzz lint bench gpu clean

demo: $(VENV)/.base
	$(BIN)/python examples/fit_material.py
	@printf '\n4. Recover a textured material\n'
	$(BIN)/python examples/fit_texture.py
	@printf '\n5. Fit a Shadertoy program to a picture\n'
	$(BIN)/slangdiff fit examples/sunset.glsl examples/sunset.png -o build/sunset.glsl --picture build/sunset.png

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m "not slow"

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m slow

# With the system's OpenCL drivers hidden, what remains is the one that the install brings.
test-wheel: export OCL_ICD_VENDORS := $(abspath $(VENV))/no-drivers
test-wheel: $(VENV)/.dev
	@mkdir -p "$$OCL_ICD_VENDORS"
	$(MAKE) demo
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m "opencl and not slow"

fuzz: $(VENV)/.dev
	$(BIN)/python -m fuzz $(MODES) --seeds $(SEEDS) --seconds $(FUZZ_SECONDS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.run $(OPTIONS)

gpu: $(VENV)/.dev
	$(BIN)/python -m benchmarks.gpu $(OPTIONS)

clean:
	rm -rf $(VENV) build dist .mypy_cache .pytest_cache .ruff_cache

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
