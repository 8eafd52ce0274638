PYTHON ?= python3
BIN := .venv/bin

.PHONY: run demo test clients bench peers lint docs

run: .venv/.runtime
	$(BIN)/graticule serve --config config.yaml

demo: .venv/.runtime
	$(BIN)/graticule demo

test: .venv/.dev
	$(BIN)/python -m compileall -q proxy  # the tests start the program dozens of times
	$(BIN)/pytest -q -rs -n 3 --dist worksteal --ignore tests/clients

clients: .venv/.dev .clients/.installed
	$(BIN)/pytest -q tests/clients

bench: .venv/.dev
	$(BIN)/python benchmarks/overhead.py $(ARGS)
	$(BIN)/python benchmarks/loads.py $(ARGS)

peers:
	$(PYTHON) -m venv .peers/cliff && .peers/cliff/bin/pip install -q cliffcompaction==0.1.0
	$(PYTHON) -m venv .peers/litellm && .peers/litellm/bin/pip install -q 'litellm[proxy]==1.108.*'
	$(PYTHON) -m venv .peers/headroom && .peers/headroom/bin/pip install -q 'headroom-ai[proxy]==0.42.*'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.dev
	$(BIN)/python -m tests.reference

.venv/.runtime: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Graticule needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/.dev: .venv/.runtime
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	$(BIN)/pip install -q -c constraints.txt --no-deps trl  # only for its copies of real chat templates
	@touch $@

.clients/.installed:
	$(PYTHON) -m venv .clients
	.clients/bin/pip install -q mini-swe-agent 'litellm[proxy]==1.108.*' -e .
	npm install --silent --no-package-lock --prefix .clients @anthropic-ai/claude-code @openai/codex \
		opencode-ai @google/gemini-cli @mariozechner/pi-coding-agent ai @ai-sdk/openai @ai-sdk/anthropic @ai-sdk/google zod
	$(PYTHON) -m venv .clients/aider && .clients/aider/bin/pip install -q aider-chat  # it pins its own LiteLLM
	ln -sf ../aider/bin/aider .clients/bin/aider
	@touch $@
