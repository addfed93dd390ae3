PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
# The LiteLLM proxy pins other versions of the SDKs, and so has an environment of its own.
PROXY := .cache/litellm
PROXY_PINS := tests/litellm_proxy/requirements.txt
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Without cached bytecode, every test process compiles the SDKs anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-upgrade test-litellm test-javascript test-k8s broker chaos
.PHONY: test-brokers chaos-executors fuzz bench pins

demo: .venv/.base ## Run a broker and a worker, show an example log's envelopes, then run the whole loop
	$(BIN)/python -m devtools.demo

test: lint ## Lint, types, the import rule and all tests
	$(BIN)/pytest -m "not k8s and not upgrade and not litellm_proxy and not javascript and not three_brokers" --numprocesses 3 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-brokers: .venv/.dev ## Kill and freeze brokers of a cluster of three
	$(BIN)/pytest -m three_brokers tests/workers

test-upgrade: .venv/.dev ## Replace a worker of the last release by this one, with streams open
	$(BIN)/pytest -m upgrade tests/compatibility

test-litellm: .venv/.dev $(PROXY)/.installed ## Run the hook in the real LiteLLM proxy
	$(BIN)/pytest -m litellm_proxy tests/litellm_proxy

test-javascript: .venv/.dev ## Run the JavaScript publisher against a real broker; needs Node.js
	$(BIN)/pytest -m javascript tests/workers/gateway/test_javascript_example.py

test-k8s: .venv/.dev ## Check deploy/ and k8s/ against a real API server and broker
	$(BIN)/pytest -m k8s tests/k8s

broker: .venv/.base ## Run Kafka in the foreground
	$(BIN)/python -m devtools.broker $(if $(PORT),--port $(PORT))

chaos: .venv/.dev ## Kill, freeze and move workers and three brokers under load, then count every call
	$(BIN)/python -m devtools.chaos $(ARGS)

chaos-executors: .venv/.dev ## Kill, freeze and rescale executors under load, then read the tool's ledger
	$(BIN)/python -m devtools.chaos.executors $(ARGS)

fuzz: .venv/.dev .venv/.fuzz ## Coverage-guided fuzzing
	$(BIN)/python -m fuzz $(ARGS)

bench: .venv/.bench ## Measure speed and memory beside the targets and the peers
	$(BIN)/python -m benchmarks $(ARGS)

pins: $(BIN)/uv ## Rewrite the pinned versions; add ARGS=--upgrade for newer versions
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras --group dev --group bench --group fuzz \
		--output-file constraints.txt $(ARGS)
	echo 'litellm[proxy]==1.108.22' | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 \
		--no-header --no-annotate - pyproject.toml --output-file $(PROXY_PINS) $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==0.13.15

$(PROXY)/.installed: $(PROXY_PINS) | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(PROXY)
	$(BIN)/uv pip install --quiet --python $(PROXY)/bin/python --requirement $(PROXY_PINS)
	@touch $@

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[execute]'
	@touch $@

.venv/.dev .venv/.bench .venv/.fuzz: .venv/.%: .venv/.base
	$(INSTALL) --group $*
	@touch $@
