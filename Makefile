# Needs only Python 3.11+ and make. Tools go in .tools/, and the locked dependencies in .venv/.

PYTHON ?= python3
# Arguments for the demo or for pytest: make demo ARGS="--port 9000".
ARGS ?=

UV := .tools/bin/uv
BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.tools/bin:$(CURDIR)/.tools/redis/bin

.PHONY: demo test lint install redis

demo: $(UV)
	$(UV) sync --frozen --no-dev --inexact --python $(PYTHON)
	$(BIN)/shortlist demo $(ARGS)

# A file's tests share trained models and servers, so each file stays on one worker.
# The workers fill the cores already, and native thread pools crawl when they have to share one.
test: install redis
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(UV)
	$(UV) sync --frozen --python $(PYTHON)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv

# The tests start their own servers; they only need the program.
redis:
	@if command -v "$${REDIS_SERVER:-redis-server}" >/dev/null; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(CURDIR)/.tools/redis --channel conda-forge redis-server; \
	elif command -v brew >/dev/null; then \
		brew install redis; \
	elif command -v apt-get >/dev/null; then \
		as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$as_root apt-get update -qq && $$as_root apt-get install --yes -qq redis-server; \
	else \
		echo "The tests need redis-server on PATH: install Redis or Valkey." >&2; exit 1; \
	fi
