# `make demo` and `make test` need only Python 3.11 or newer; they install into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-wheel check-versions docs install

demo: .venv/installed-for-demo
	$(BIN)/cb-gym run --jobs 2 --out results

# A file to a worker, so that two workers seldom compile the same agent.
test: install
	$(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: install
	$(BIN)/python .ci/check_wheel.py

# The newest Python comes from conda-forge through micromamba, unless NEWEST_PYTHON names one.
check-versions: install
	bash .ci/versions

# A broken link or anchor fails it. To read: python3 -m http.server --directory site
docs: install
	$(BIN)/python docs/site/build.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[rl,dask,vw,text,postgres,dev,docs]"
	touch $@

# Only what the default comparison runs. Python compiles the few modules that it imports.
.venv/installed-for-demo: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[rl]"
	touch $@
