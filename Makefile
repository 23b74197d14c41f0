PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),.venv/Scripts,.venv/bin)
KERNELS := $(wildcard app/engine/kernels/c/* preload/*.*) app/engine/kernels/build.py setup.py

.PHONY: run test lint test-slow test-releases test-stories soak translations shaders windows deb dmg pins test-installers

run: .venv/installed
	@$(BIN)/potluck

test: .venv/installed .venv/extra-test
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed .venv/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: .venv/installed .venv/extra-test .venv/extra-clients .venv/extra-reference
	$(BIN)/pytest -q -m slow -n 3 --dist loadgroup --durations=10

test-releases: .venv/installed .venv/extra-test
	$(BIN)/pytest -q -m slow tests/compatibility/releases

test-stories: .venv/installed .venv/extra-test
	$(BIN)/pytest -q -s tests/stories

soak: .venv/installed .venv/extra-test
	TEST_TRIALS=50 $(BIN)/pytest -q -s -m slow tests/slow/test_liars.py
	$(BIN)/python -m tests.soak

translations: .venv/installed
	$(BIN)/python packaging/translations.py

shaders: .venv/installed
	$(BIN)/python -m app.engine.gpu.shaders

windows deb dmg pins:
	$(PYTHON) packaging/build.py $@

test-installers: .venv/installed .venv/extra-test
	$(BIN)/pytest -q -s tests/installers

# The kernels and the shim are built by pip, so a change to them installs again.
.venv/installed: pyproject.toml $(KERNELS)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# By name, pip takes the installed project as it is, and does not compile it again.
.venv/extra-%: pyproject.toml | .venv/installed
	$(BIN)/python -m pip install --quiet 'potluck-swarm[$*]'
	@touch $@
