# Every target sets up .venv by itself. To choose the interpreter: make test PYTHON=python3.13
PYTHON ?= python3

VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest
SHELL_FILES := .ci/run $(shell find scripts tests -name '*.sh')

# What the boot tests need to build a guest and run it, what makes .venv, and what makes test certificates.
SYSTEM_PACKAGES := e2fsprogs fdisk kmod mmdebstrap openssl python3-venv qemu-system-x86
# What the Slurm tests need for a private cluster.
SYSTEM_PACKAGES += iproute2 mariadb-server-core munge slurm-client slurmctld slurmd slurmdbd
# What the tests of the dashboard, of backups and of the systemd unit use.
SYSTEM_PACKAGES += chromium sqlite3 systemd
# What the tunnels and the network guard are tested with, and a library that sshd needs.
SYSTEM_PACKAGES += libwrap0 openssh-client rsync
# sshd is only unpacked, as installing it would add a user and start a service.
SSHD_ROOT := /opt/nodemanager-tests/openssh
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# The tests start hundreds of processes, each of which would compile the whole project anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo docs test test-quick test-boot test-slurm chaos bench lint system-deps
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-13s%s\n", $$1, $$2 }'

demo: $(VENV)/.has-demo ## Watch the daemon do its whole job on an embedded cloud
	@$(BIN)/nodemanager demo

docs: $(VENV)/.has-dev ## Rewrite the generated parts of docs/reference from the code
	$(BIN)/python -m docgen

test: $(VENV)/.has-dev ## Run every test
	$(PYTEST) -n 3 -m "not boot and not slurm"
	$(PYTEST) -n 4 --dist loadgroup -m "boot or slurm"

test-quick: $(VENV)/.has-dev ## Run all but the slow, boot and Slurm tests
	$(PYTEST) -n 2 -m "not slow and not boot and not slurm"

test-boot: $(VENV)/.has-dev ## Run the boot script in QEMU guests
	$(PYTEST) -n 2 --dist loadgroup -m boot

test-slurm: $(VENV)/.has-dev ## Run jobs through real Slurm, in private clusters
	$(PYTEST) -n 4 --dist loadgroup -m slurm

chaos: $(VENV)/.has-dev ## Run the fault simulator on 10,000 seeds
	$(BIN)/python -m tests.chaos

bench: export OPENBLAS_NUM_THREADS = 1
bench: $(VENV)/.has-dev ## Measure bills, planning and scale; DATA=FOLDER uses your traces and configs
	$(BIN)/python -m benchmarks.bills $(DATA)
	$(BIN)/python -m benchmarks.snapshots $(DATA)
	$(BIN)/python -m benchmarks.simulate
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.batch
	$(BIN)/python -m benchmarks.roles
	$(BIN)/python -m benchmarks.large_inputs
	$(BIN)/python -m benchmarks.slurm_queue
	$(BIN)/python -m benchmarks.tunnels

lint: $(VENV)/.has-dev ## Check style, types, shell scripts and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck --external-sources $(SHELL_FILES)
	$(BIN)/lint-imports

system-deps: ## Install the Debian packages that the tests need
	$(SUDO) apt-get update
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $(SYSTEM_PACKAGES)
	$(SUDO) mkdir -p $(SSHD_ROOT)
	cd $(SSHD_ROOT) && $(SUDO) apt-get download openssh-server && $(SUDO) dpkg -x openssh-server_*.deb . && $(SUDO) rm ./*.deb

# pip is the last thing that venv makes, so a set-up that was cut short is done again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "nodemanager needs Python 3.11 or later, which '$(PYTHON)' is not." >&2; \
		echo "Name another: make $(MAKECMDGOALS) PYTHON=python3.11" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-demo $(VENV)/.has-dev: $(VENV)/.has-%: setup.cfg | $(BIN)/pip
	@echo "Installing nodemanager[$*] into $(VENV); this takes a minute the first time."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.has-demo # the dev extra includes the demo's
