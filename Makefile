# Everything is installed into .venv. Without a working uv, one is installed into .tools.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/trtmatrix demo

test: install
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml .python-version | $(filter .tools/%,$(UV))
	$(UV) sync --all-groups
	$(BIN)/python -m compileall -q matrix
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
