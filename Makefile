PYTHON ?= python3
BIN := .venv/bin
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
# The two plugins come with other packages, and every worker would load them.
PYTEST := $(BIN)/pytest -q -p no:schemathesis -p no:anyio
BUILD_INPUTS := pyproject.toml setup.py $(wildcard $(addprefix tbwatch/*/*/*.,pyx pxi h))

# The tests start tbwatch a thousand times, and it should not be compiled at each.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-deploy lint bench stress fuzz mutants services check-install clean

run: .venv/installed ## Watch a small trainer go wrong
	@$(BIN)/python examples/demo.py

test: .venv/installed-dev ## Run the quick tests; TESTS=... picks some
	$(PYTEST) -n 4 --dist worksteal -m 'not slow and not deploy' $(TESTS)

test-slow: .venv/installed-dev services ## Run the tests that need a server or take seconds
	PATH="$(CURDIR)/.services/bin:$$PATH" $(PYTEST) -n 4 --dist worksteal -m 'slow and not deploy' $(TESTS)

test-deploy: .venv/installed-dev ## Run the tests that boot systemd, build the image or start Kubernetes
	PATH="$(CURDIR)/.services/bin:$$PATH" $(PYTEST) -m deploy $(TESTS)

lint: .venv/installed-dev ## Run ruff and mypy, and check the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: .venv/installed-dev .services/bin/minio .services/bin/gcp-storage-emulator .services/bin/tensorboard ## Measure beside TensorBoard; PARTS=... picks some
	PATH="$(CURDIR)/.services/bin:$$PATH" $(BIN)/python -m bench $(PARTS)

stress: .venv/installed-dev services ## Kill, fill the disk and soak; PARTS=... picks some
	PATH="$(CURDIR)/.services/bin:$$PATH" $(BIN)/python -m tests.long.stress $(PARTS)

fuzz: .venv/installed-dev ## Fuzz the compiled cores under sanitizers; SECONDS=... says how long
	$(BIN)/python -m tests.long.fuzz $(SECONDS)

mutants: .venv/installed-dev ## Break tbwatch on purpose, and see the checks catch it
	PATH="$(CURDIR)/.services/bin:$$PATH" $(BIN)/python -m tests.long.mutants

services: $(addprefix .services/bin/,prometheus promtool prometheus-alertmanager victoria-metrics minio gcp-storage-emulator azurite-blob helm mlflow rotel-agent actionlint ntfy) ## Fetch the programs that some tests need

check-install: .venv/installed ## Install from a wheel, from git and with no compiler, and run each
	.ci/check-install $(BIN)/python

clean: ## Remove all that the other targets made
	rm -rf .venv .services build demo *.egg-info tbwatch/*/*/*.so

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tbwatch needs Python 3.11 or later. Run: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[server,apprise]'
	@touch $@

.venv/installed-dev: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	@touch .venv/installed $@

# Unpacked, not installed, so that no system service starts.
$(addprefix .services/bin/,prometheus prometheus-alertmanager victoria-metrics): .services/bin/%:
	mkdir -p .services/bin
	cd .services && apt-get download $* && dpkg -x $*_*.deb $* && rm $*_*.deb
	ln -sf ../$*/usr/bin/$* $@

.services/bin/promtool: | .services/bin/prometheus
	ln -sf ../prometheus/usr/bin/promtool $@

.services/bin/actionlint: PACKAGES = actionlint
.services/bin/ntfy: PACKAGES = ntfy
.services/bin/minio: PACKAGES = minio-server
.services/bin/helm: PACKAGES = kubernetes-helm kubernetes-server kubernetes-client etcd docker-compose
.services/bin/helm: ALSO = kube-apiserver kubectl etcd docker-compose
.services/bin/node: PACKAGES = 'nodejs>=22' # For Azurite. Debian's is too old.
$(addprefix .services/bin/,actionlint ntfy minio helm node): .services/bin/%:
	@test -n "$(CONDA)" || { echo "$* comes from conda-forge. Install micromamba, mamba or conda." >&2; exit 1; }
	mkdir -p .services/bin
	$(CONDA) create --quiet --yes --prefix "$(CURDIR)/.services/$*" --override-channels --channel conda-forge $(PACKAGES)
	for program in $(ALSO) $*; do ln -sf ../$*/bin/$$program .services/bin/; done

# Each in an environment of its own: boto3, with which TensorBoard reads S3, does not install beside s3fs.
.services/bin/gcp-storage-emulator: PACKAGES = gcp-storage-emulator
.services/bin/mlflow: PACKAGES = 'mlflow==3.18.*' # The tests start its server from its modules.
.services/bin/tensorboard: PACKAGES = tensorboard boto3
$(addprefix .services/bin/,gcp-storage-emulator mlflow tensorboard): .services/bin/%:
	mkdir -p .services/bin
	$(PYTHON) -m venv .services/$*
	.services/$*/bin/pip install --quiet --no-compile $(PACKAGES)
	ln -sf ../$*/bin/$* $@

.services/bin/azurite-blob: | .services/bin/node
	PATH="$(CURDIR)/.services/node/bin:$$PATH" npm install --silent --no-audit --no-fund --ignore-scripts --prefix .services/azurite azurite@3
	ln -sf ../azurite/node_modules/.bin/azurite-blob $@

.services/bin/rotel-agent:
	mkdir -p .services/bin
	$(PYTHON) -m venv .services/rotel
	.services/rotel/bin/pip install --quiet --pre --no-deps --target .services/rotel/unpacked rotel
	ln -sf ../rotel/unpacked/rotel/rotel-agent $@
