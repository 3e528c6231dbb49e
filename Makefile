# Each target builds the virtual environment it needs, with pip. Choose a Python with PYTHON=...
PYTHON ?= python3
PYTHON_VERSION := $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_python_version())")
DEMO_ENV := .venv-demo-$(PYTHON_VERSION)
TEST_ENV := .venv-test-$(PYTHON_VERSION)
ENGINES_ENV := .venv-engines-$(PYTHON_VERSION)

.PHONY: demo test lint test-engines test-river api bench clean

demo: $(DEMO_ENV)/ready
	$(DEMO_ENV)/bin/python examples/quickstart.py

test: $(TEST_ENV)/ready
	$(TEST_ENV)/bin/pytest --ignore tests/engines --numprocesses auto

lint: $(TEST_ENV)/ready
	$(TEST_ENV)/bin/ruff check .
	$(TEST_ENV)/bin/ruff format --check .
	$(TEST_ENV)/bin/mypy

# Dask, torch, and Spark in both of its modes. Needs Java 17.
test-engines: export PATH := $(CURDIR)/$(ENGINES_ENV)/bin:$(PATH)
test-engines: $(ENGINES_ENV)/ready
	$(ENGINES_ENV)/bin/pytest tests/engines
	SPARK_API_MODE=connect $(ENGINES_ENV)/bin/pytest tests/engines/test_spark.py

# river's own tests of its metrics, on ours. RIVER is an unpacked copy of its source package.
test-river: $(TEST_ENV)/ready
	$(TEST_ENV)/bin/pytest -p tests.as_river -c pyproject.toml -W default --import-mode importlib \
		--noconftest $(RIVER)/tests/metrics

api: $(ENGINES_ENV)/ready
	$(ENGINES_ENV)/bin/python docs/write_api.py

# One table, in about fifteen minutes. ONLY=word runs the groups whose name has that word.
bench: $(ENGINES_ENV)/ready
	$(ENGINES_ENV)/bin/python -m benchmarks $(ONLY)

clean:
	rm -rf .venv-*

$(DEMO_ENV)/ready: INSTALL = -e .
$(TEST_ENV)/ready: INSTALL = -e ".[cli,plot,prometheus]" --group test
$(ENGINES_ENV)/ready: INSTALL = -e ".[cli,plot,prometheus,dask,spark,torch]" --group test --group engines

%/ready: pyproject.toml
	$(PYTHON) -m venv --clear $*
	$*/bin/python -m pip install --quiet $(INSTALL)
	touch $@
