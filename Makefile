PYTHON ?= python3
VENV ?= .venv
# The release that CI tests. The tests also pass on 2.11.
TORCH ?= torch==2.13.0
RUN = $(VENV)/bin/python -m

.PHONY: demo test lint docs bench gpu

demo: $(VENV)/base.done
	rm -rf outputs/demo
	$(RUN) rulkit demo

test: $(VENV)/dev.done
	$(RUN) pytest

lint: $(VENV)/dev.done
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

# The manual with its API reference, in build/docs. A broken link or docstring is an error.
docs: $(VENV)/dev.done
	$(RUN) sphinx --quiet --fail-on-warning docs build/docs

bench: $(VENV)/bench.done
	$(RUN) benchmarks

# The CUDA tests, then the table for docs/benchmarks.md. Fails at once without a GPU.
gpu: $(VENV)/bench.done
	$(RUN) benchmarks --device cuda --test

$(VENV)/base.done: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(RUN) pip install --quiet "$(TORCH)" --editable .
	touch $@

$(VENV)/%.done: $(VENV)/base.done
	$(RUN) pip install --quiet --editable ".[$*]"
	touch $@
