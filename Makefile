# Programs that aren't Rust are installed on demand, outside the checkout: see docs/testing.md.
INSTALL := python3 e2e/tools/install.py

# Everything is built as one workspace, so that the demo and the tests share a single debug build.
BIN = $(shell cargo metadata --no-deps --format-version 1 | \
	python3 -c 'import json, sys; print(json.load(sys.stdin)["target_directory"])')/debug

# Scenarios mostly wait, so more of them run at once than a small machine has cores.
TEST_THREADS ?= 6

.PHONY: help prerequisites build demo lab test test-promtool lint crds

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

prerequisites:
	@e2e/tools/prerequisites.sh

build: prerequisites ## Build every program, unoptimised
	@echo "Building. The first build takes several minutes."
	cargo build --workspace --bins --locked

demo: build ## Watch a key get made, used and rotated, and survive a crash
	@SAKEY_BIN_DIR="$(BIN)" exec "$(BIN)/lab" demo

lab: build ## Leave a control plane, the Google emulator and the provider running
	@SAKEY_BIN_DIR="$(BIN)" exec "$(BIN)/lab" up

test: build ## Run the unit and end-to-end tests; ONLY=word picks some
	@$(INSTALL) base test discovery >/dev/null
	SAKEY_BIN_DIR="$(BIN)" cargo test --workspace --locked --no-fail-fast -- --test-threads $(TEST_THREADS) $(ONLY)

test-promtool: build ## Check the alert rules and the dashboard's queries with Prometheus's own tool
	promtool=$$(e2e/tools/promtool.sh) && \
		PROMTOOL=$$promtool cargo test --workspace --locked --test scenarios -- --ignored contract::monitoring::

lint: build ## Check format, lints, types, and that crds/ is current
	e2e/tools/lint.sh "$(BIN)"

crds: build ## Regenerate crds/ and docs/api.md from src/api
	rm -f crds/*.yaml
	"$(BIN)/provider-sakey" crds --output-dir crds
	UPDATE_DOCS=1 cargo test --workspace --lib --locked api::crd::reference

include package/package.mk
