# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench test-install test-arm

demo: .venv/has-train
	$(BIN)/spikeldl demo

test: .venv/has-dev
	@# The tests use no network. Without these weights the image tests skip, except in CI.
	-$(BIN)/hf download --quiet timm/resnet18.a1_in1k model.safetensors
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-dev
	$(BIN)/python -m tools.speed $(BENCH)

test-install: .venv/has-dev
	tests/install/run.sh

test-arm: .venv/has-dev
	tests/arm/run.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
