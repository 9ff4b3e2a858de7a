VERSION := $(shell cat .python-version)
WINDOWS := $(filter Windows_NT,$(OS))
PYTHON ?= $(VERSION)
VENV ?= .venv
SCRIPTS := $(if $(WINDOWS),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)
BIOME := npx --yes @biomejs/biome@2.6.13
# uv downloads Python if it is missing. If uv is missing too, any Python 3 installs it.
LOCAL_UV := .venv-uv/$(SCRIPTS)/uv
UV ?= $(or $(shell command -v uv),$(LOCAL_UV))
INSTALL := "$(UV)" pip install --python $(VENV) -c constraints.txt -b constraints.txt
export UV_COMPILE_BYTECODE ?= 1

.PHONY: run test test-quick lint constraints

run: $(VENV)/installed
	$(BIN)/phaselib serve

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile

test-quick: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m "not slow and not browser"

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIOME) check --error-on-warnings
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

constraints: | $(filter $(LOCAL_UV),$(UV))
	"$(UV)" pip compile --quiet --upgrade --universal --all-extras --no-annotate \
		--python-version $(VERSION) --custom-compile-command "make constraints" \
		--output-file constraints.txt pyproject.toml

$(VENV)/installed-dev: EXTRAS := [dev]
$(VENV)/installed $(VENV)/installed-dev: requirements.txt constraints.txt pyproject.toml \
		.python-version | $(filter $(LOCAL_UV),$(UV))
	@$(BIN)/python --version 2>/dev/null | grep -q "^Python $(VERSION)\." || \
		"$(UV)" venv --clear --seed --python "$(PYTHON)" $(VENV)
	$(INSTALL) -e '.$(EXTRAS)'
	@$(INSTALL) --quiet hmmlearn 2>$(VENV)/hmmlearn.log || echo \
		"hmmlearn could not be built ($(VENV)/hmmlearn.log). Only the timeline of speech alone needs it."
	touch $(VENV)/installed $@

$(LOCAL_UV):
	$(if $(WINDOWS),py,python3) -m venv .venv-uv || \
		{ echo "Install uv: https://docs.astral.sh/uv/getting-started/installation/"; exit 1; }
	.venv-uv/$(SCRIPTS)/python -m pip install --quiet -c constraints.txt uv
