PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench build demo docs lint test test-core

demo: .venv/has-demo build
	$(BIN)/python examples/demo.py

test: .venv/has-test build
	$(BIN)/pytest

bench: .venv/has-bench build
	$(BIN)/python -m bench $(ARGS)

# mypy needs the types of torch and Ray.
lint: .venv/has-lint .venv/has-peers build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	find csrc bench -name '*.cpp' -o -name '*.h' | xargs $(BIN)/clang-format --dry-run --Werror

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict

# The C++ unit tests, which need doctest. SANITIZE=thread is the other choice.
SANITIZE ?= address,undefined
test-core: .venv/has-build
	$(BIN)/cmake -S . -B build/$(SANITIZE) -G Ninja -DCMAKE_MAKE_PROGRAM=$(abspath $(BIN)/ninja) \
		-DPython_EXECUTABLE=$(abspath $(BIN)/python) \
		-DCMAKE_CXX_FLAGS="-O1 -g1 -Werror -fsanitize=$(SANITIZE) -fno-sanitize-recover=all"
	$(BIN)/cmake --build build/$(SANITIZE)
	$(BIN)/ctest --test-dir build/$(SANITIZE) --output-on-failure

# An editable install, which compiles only what has changed.
build: .venv/has-build
	$(BIN)/pip install --quiet --no-build-isolation --editable . -C build-dir=build/editable

# Installs one of pyproject.toml's dependency groups.
.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
