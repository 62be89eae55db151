# Everything that is fetched goes to .tools/, and everything that is built to target/.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build demo dist test test-family test-full lint format setup
.PHONY: run-tests run-observers run-clients run-python

build: setup
	cargo build --release --locked -p warpseal-cli -p warpseal-pkcs11

demo: build
	scripts/demo target/release/warpseal

dist:
	scripts/dist

# Without a card the tests need no kernels for one, which are half of the build.
test test-family: export WARPSEAL_CPU_ONLY ?= $(if $(wildcard /dev/nvidiactl /dev/dxg),,1)

test:
	scripts/setup test
	cargo build --workspace --locked --lib --bins --tests --examples
	$(MAKE) --jobs 2 --no-print-directory run-tests run-observers

run-tests:
	cargo test --workspace --locked
	MAKEFLAGS= make --jobs 2 --output-sync --no-print-directory run-clients run-python

# These only compute, and get the time in which the other tests wait.
run-observers:
	nice -n 19 scripts/check-secrets
	nice -n 19 target/debug/examples/observe --emulated faults --each 3

run-clients:
	scripts/test-clients

run-python:
	scripts/test-python

test-family:
	$(if $(filter weierstrass curve25519 rsa lattice,$(FAMILY)),,$(error FAMILY is weierstrass, curve25519, rsa or lattice))
	scripts/setup
	cargo test --workspace --locked --test engine $(FAMILY)::

test-full: test demo
	cargo test --workspace --locked --test nonce_soak --test slow_self_tests
	cargo test --workspace --locked --test server_soak -- --nocapture --test-threads 1
	cargo test --workspace --locked --test batch_soak -- --nocapture --test-threads 1
	cargo test --workspace --locked --test scaling -- --nocapture --test-threads 1
	target/debug/examples/observe --emulated faults --each 60 --large 1
	cargo test --workspace --locked --release --test safety
	scripts/check-architectures
	scripts/dist
	scripts/check-installs

KERNELS = $(shell find kernels -type f)
PYTHON = examples python scripts tests

lint: setup
	scripts/setup lint
	cargo fmt --all --check
	clang-format --dry-run --Werror $(KERNELS)
	ruff check $(PYTHON) && ruff format --check $(PYTHON)
	PYTHONPATH=.tools/mypy python3 -m mypy examples python scripts
	scripts/check_imports.py
	cargo deny --locked check bans licenses sources
	cargo clippy --workspace --all-targets --locked -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --no-deps --locked -p warpseal -p warpseal-client
	scripts/check-spills
	scripts/check_budgets.py

format:
	scripts/setup lint
	cargo fmt --all
	clang-format -i $(KERNELS)
	ruff format $(PYTHON)

setup:
	scripts/setup
