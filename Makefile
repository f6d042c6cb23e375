PYTHON ?= python3
PREFIX ?= $(HOME)/.local
export PYTHON

VENV := target/venv
TOOLS := $(VENV)/installed
REQUIREMENTS := tests/harness/requirements.txt
# The oldest and the newest Python that a task's image may have.
PYTHON_ENDS := 3.8 3.14
DEMO := radar-codes
# mypy checks these one at a time, because the examples' modules share names.
PYTHON_SOURCE := images/ tests/parity/compare.py tests/parity/corpora.py tests/parity/own_score.py \
	tests/parity/scoring_time.py tests/bench/ src/cli/init/ $(sort $(dir $(wildcard examples/*/*.py examples/contest/*/*/*.py)))

.DEFAULT_GOAL := help
SHARE := $(DESTDIR)$(PREFIX)/share
.PHONY: help install demo test test-rust test-long test-python test-python-ends pythons test-slurm cluster-test test-install test-engines \
	parity-harbor parity-corpora soak false-gains long-search parity scoring-time sweep-soak bench bench-leaderboard lint lint-rust lint-python base-image worker-image \
	lint-format reference test-build build-tools fetch-tools test-tools

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-18s %s\n", $$1, $$2 }' Makefile

install: build-tools ## Install the program, its manual pages and completions under PREFIX (~/.local)
	cargo build --locked --release
	install -D target/release/sandbox "$(DESTDIR)$(PREFIX)/bin/sandbox"
	target/release/sandbox man --out "$(SHARE)/man/man1"
	mkdir -p "$(SHARE)/bash-completion/completions" "$(SHARE)/zsh/site-functions" "$(SHARE)/fish/vendor_completions.d"
	target/release/sandbox completions bash >"$(SHARE)/bash-completion/completions/sandbox"
	target/release/sandbox completions zsh >"$(SHARE)/zsh/site-functions/_sandbox"
	target/release/sandbox completions fish >"$(SHARE)/fish/vendor_completions.d/sandbox.fish"

demo: build-tools fetch-tools base-image ## Run an example with the real Claude Code on a scripted model; needs no account
	cargo run --locked -- run examples/$(DEMO)/task.yaml --base-image sandbox-base:local \
		--script examples/scripts/$(DEMO).json

test: test-rust test-python ## Run the tests

# Most tests wait for a container or a clock, so more run at once than there are cores.
test-rust: test-tools base-image
	cargo test --locked -- --test-threads 6

test-build: build-tools
	cargo test --locked --no-run

test-long: test-tools base-image ## Run the slow tests that `make test` leaves out
	cargo test --locked --test e2e -- --ignored --skip run::gains::a_comment

test-python: build-tools $(TOOLS) ## Test only the Python scoring harness and the examples' scorers
	$(VENV)/bin/python -B -m pytest -q -p no:cacheprovider tests/harness

test-python-ends: $(TOOLS) pythons ## Test the harness on the oldest and the newest Python that it supports
	for version in $(PYTHON_ENDS); do HARNESS_PYTHON=$(CURDIR)/target/python$$version/bin/python \
		$(VENV)/bin/python -B -m pytest -q -p no:cacheprovider tests/harness --ignore tests/harness/test_examples.py || exit; done

pythons:
	@for version in $(PYTHON_ENDS); do scripts/python.sh $$version target/python$$version || exit; done

test-slurm: test-build base-image ## Sweep on a real Slurm of two simulated hosts; needs root, and installs Slurm
	tests/cluster/slurm.sh target/debug/sandbox short

cluster-test: test-build base-image ## The same with lost hosts, a time limit and a preemption, and then on Kubernetes
	tests/cluster/slurm.sh target/debug/sandbox
	tests/cluster/kubernetes.sh target/debug/sandbox

test-install: base-image ## Install from git and from the package, and run a task with each
	tests/install.sh

test-engines: base-image ## Run trials on private engines: rootless, Podman, remapped, from a container, by TLS and ssh; needs root
	cargo build --locked
	tests/engines.sh target/debug/sandbox

parity-harbor: base-image ## Compare rewards with Harbor's own command; needs Python 3.12 and the compose plug-in
	cargo build --locked
	PYTHON=$(PYTHON) tests/parity-harbor.sh target/debug/sandbox

soak: base-image ## Inject faults and kills into 200 trials, and resume them; takes SOAK_TRIALS, SOAK_SEED and SOAK_JOBS
	SOAK_TRIALS=$${SOAK_TRIALS:-200} cargo test --locked --test e2e faults::soak -- --nocapture

false-gains: base-image ## Count the runs that change only a comment and claim a gain; fails above 7 in 100
	FALSE_GAIN_RUNS=$${FALSE_GAIN_RUNS:-100} cargo test --locked --test e2e run::gains::a_comment -- --ignored --nocapture

long-search: test-tools base-image ## Run a scripted team through 5,000 checkpoints, with kills and a usage limit
	cargo build --locked --release
	$(PYTHON) -B tests/bench/long_search.py target/release/sandbox $(CHECKPOINTS)

parity: base-image ## Compare scores with Galapagos' own evaluator on its tasks; goes on where it stopped
	cargo build --locked --release
	$(PYTHON) -B tests/parity/compare.py target/release/sandbox $(PARITY_TASKS)

scoring-time: base-image ## Time the scoring of Galapagos' tasks against another build, which EARLIER names
	cargo build --locked
	$(PYTHON) -B tests/parity/scoring_time.py target/debug/sandbox $(EARLIER)

CORPORA := autolab=$(AUTOLAB) cookbook=$(COOKBOOK) coral=$(CORAL) shinka=$(SHINKA) openevolve=$(OPENEVOLVE) skydiscover=$(SKYDISCOVER)
parity-corpora: ## Run published benchmarks; AUTOLAB, COOKBOOK, CORAL, SHINKA, OPENEVOLVE and SKYDISCOVER name checkouts
	cargo build --locked
	$(PYTHON) tests/parity/corpora.py target/debug/sandbox $(addprefix --,$(filter-out %=,$(CORPORA))) $(CORPORA_FLAGS)

sweep-soak: base-image ## Sweep 500 trials at --jobs 32, with two kills on the way
	SWEEP_TRIALS=500 SWEEP_JOBS=32 cargo test --locked --release --test e2e sweep::kills -- --nocapture

bench: base-image ## Measure sandbox, its peers and bare Docker; takes ROWS and BENCH_FLAGS, and needs what parity-harbor does
	cargo build --locked --release
	$(PYTHON) -B tests/bench/main.py target/release/sandbox --rows "$(ROWS)" --save target/bench.json $(BENCH_FLAGS)

bench-leaderboard: base-image ## Time a leaderboard and the viewer over 10,000 stored trials
	LEADERBOARD_TASKS=100 cargo test --locked --release --test e2e ::speed:: -- --include-ignored --nocapture --test-threads 1

reference: build-tools ## Write the reference pages and the schema that are generated from the code
	WRITE_REFERENCE=1 cargo test --locked --test e2e manual::generated
	cargo run --locked --quiet -- schema task > docs/task.schema.json

lint: lint-rust lint-python ## Check formatting, lints and types

lint-format:
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || rustup component add rustfmt clippy
	cargo fmt --check

lint-rust: build-tools lint-format
	cargo clippy --locked --all-targets -- -D warnings

lint-python: $(TOOLS) ## Check only the Python
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	for source in $(PYTHON_SOURCE); do $(VENV)/bin/mypy --strict $$source || exit; done

base-image: ## Make the image sandbox-base:local, if it is missing
	@images/base/make.sh

worker-image: ## Make sandbox-worker:local, for Kubernetes; BASE names another base than Debian 12
	cargo build --locked --release
	images/worker/make.sh target/release/sandbox $(BASE)

# The guest is linked statically, and a dependency has C source.
build-tools:
	@scripts/need.sh cc=gcc lib:libc.a=libc6-dev

# An agent's CLI is fetched with npm or pip.
fetch-tools:
	@command -v npm >/dev/null || scripts/need.sh python:pip=python3-pip

test-tools: build-tools
	@scripts/need.sh python:pip=python3-pip python:ensurepip=python3-venv chromium=chromium script=bsdutils unshare=util-linux openssl=openssl \
		node=nodejs /usr/share/texlive/texmf-dist/tex/latex/booktabs/booktabs.sty=texlive-latex-recommended pdftotext=poppler-utils

$(TOOLS): $(REQUIREMENTS)
	@scripts/need.sh python:ensurepip=python3-venv
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $(REQUIREMENTS)
	touch $@
