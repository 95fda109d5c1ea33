# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench test-install test-arm

demo: .venv/has-train
	$(BIN)/spikeldl demo

test: .venv/has-dev
	@# The tests use no network. Without these weights the image tests skip, except in CI.
	-$(BIN)/hf download --quiet timm/mobilenetv3_small_100.lamb_in1k model.safetensors
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-dev
	$(if $(BENCH),,$(BIN)/python -m tools.accuracy.public)
	$(BIN)/python -m tools.speed $(BENCH)

test-install: .venv/has-dev
	tests/install/run.sh

test-arm: .venv/has-dev
	tests/arm/run.sh

# An old Python would leave an environment that can never be filled.
TOO_OLD := import platform, sys; sys.version_info < (3, 11) and print(platform.python_version())

$(BIN)/python:
	$(foreach found,$(shell $(PYTHON) -c '$(TOO_OLD)'),$(error spikeldl needs Python 3.11 or later, \
	but $(PYTHON) is $(found). Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12))
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
