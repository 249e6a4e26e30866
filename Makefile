PORT ?= 8000
BIN := .venv/bin
# uv finds or downloads the Python of .python-version. A machine without uv gets a private copy.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: serve serve-standin test test-models smoke lint bench bench-cores bench-cuda bench-wide quality soak openapi pins

serve: .venv/runtime
	$(BIN)/mattestream serve --port $(PORT)

RUN_ON_FAKE_ACL = MATTESTREAM_MODEL_DIRECTORY="$${MATTESTREAM_MODEL_DIRECTORY:-.models}" \
	$(BIN)/python -m tests.fake_acl $(BIN)/mattestream
serve-standin: test-models
	$(RUN_ON_FAKE_ACL) models --device ascend rvm modnet u2netp
	$(RUN_ON_FAKE_ACL) serve --device ascend --port $(PORT)

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-models: .venv/dev
	$(BIN)/python -m tests.fetch_models

# Installs the package for another interpreter, outside the checkout.
PYTHON ?= 3.12
smoke: test-models
	prefix=$$(mktemp -d) && trap 'rm -rf "$$prefix"' EXIT \
	&& $(UV) venv --quiet --python "$(PYTHON)" "$$prefix" \
	&& $(UV) pip install --quiet --compile-bytecode --python "$$prefix" -r requirements.txt . \
	&& $(BIN)/python -m tests.smoke "$$prefix/bin/mattestream"

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m benchmarks.headline $(ARGS)

bench-cores: .venv/runtime
	$(BIN)/python -m benchmarks.cores $(ARGS)

bench-cuda: .venv/cuda test-models
	$(BIN)/python -m benchmarks.cuda $(ARGS)

bench-wide: test-models
	$(BIN)/python -m benchmarks.wide $(ARGS)

quality: test-models
	$(BIN)/python -m benchmarks.quality $(ARGS)

soak: .venv/dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

openapi: .venv/dev
	$(BIN)/python -m tests.server.specification

PIN := $(UV) pip compile --quiet --universal --python-version 3.12 --no-header --no-annotate pyproject.toml
pins: | $(UV)
	$(PIN) -o requirements.txt $(ARGS)
	$(PIN) -o requirements-dev.txt --extra dev --constraint requirements.txt $(ARGS)
	$(PIN) -o requirements-cuda.txt --extra cuda --constraint requirements.txt $(ARGS)

# From another directory, because pyenv would fail here on a .python-version that it has not installed.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/runtime: .venv/pyvenv.cfg requirements.txt pyproject.toml
	$(UV) pip install --quiet --compile-bytecode --python .venv -r requirements.txt --editable .
	touch $@

.venv/dev: .venv/runtime requirements-dev.txt
	$(UV) pip install --quiet --compile-bytecode --python .venv -r requirements-dev.txt
	touch $@

.venv/cuda: .venv/dev requirements-cuda.txt
	$(UV) pip install --quiet --compile-bytecode --python .venv -r requirements-cuda.txt
	touch $@
