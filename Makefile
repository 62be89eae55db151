# Everything that is fetched goes to .tools/, and everything that is built to target/.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build demo test test-full lint format setup

build: setup
	cargo build --release --locked -p warpseal-cli -p warpseal-pkcs11

demo: build
	scripts/demo target/release/warpseal

test:
	scripts/setup test
	cargo test --workspace --locked
	cargo build --workspace --locked --lib --bins --tests
	scripts/test-clients

test-full: test demo
	cargo test --workspace --locked --test nonce_soak --test rsa_self_test
	cargo test --workspace --locked --test server_soak -- --nocapture --test-threads 1
	scripts/check-architectures

KERNELS = $(shell find kernels -type f)

lint: setup
	scripts/setup lint
	cargo fmt --all --check
	clang-format --dry-run --Werror $(KERNELS)
	ruff check tests && ruff format --check tests
	cargo clippy --workspace --all-targets --locked -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --no-deps --locked -p warpseal -p warpseal-client
	scripts/check-spills

format:
	scripts/setup lint
	cargo fmt --all
	clang-format -i $(KERNELS)
	ruff format tests

setup:
	scripts/setup
