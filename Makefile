VENV ?= .venv
WORKDIR ?= quickstart
JSON ?= benchmark.json

.PHONY: install quickstart demo lint test test-quickstart test-install test-thorough test-long test-oracles benchmark benchmark-data benchmark-scoring constraints

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg constraints.txt .python-version
	launch/venv.sh $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable ".[train,demo,dev]"
	touch $@

quickstart: install
	$(VENV)/bin/ttig quickstart --workdir "$(WORKDIR)"

demo: install
	$(VENV)/bin/ttig demo --model "$(WORKDIR)/model"

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/shellcheck launch/*.sh .ci/run

test: install
	$(VENV)/bin/pytest -m "not slow and not thorough and not install" --numprocesses 2 --dist loadfile

# A new user's path: the README, the toy model trained in full, the demo in Chromium, and the notebooks.
test-quickstart: install
	$(VENV)/bin/pytest -m slow --numprocesses 2 --dist loadgroup

# Installs a wheel, and the last commit by its Git URL, into new environments.
test-install: install
	$(VENV)/bin/pytest -m install

# Twenty kills, training on two hosts, a watcher beside a live run, buckets, sharded state, and more lowerings.
test-thorough: install
	$(VENV)/bin/pytest -m thorough

# Those three at once, which keeps both cores busy.
test-long: install
	$(VENV)/bin/pytest -m "slow or install or thorough" --numprocesses 2 --dist loadgroup --durations 10

# PyTorch takes several gigabytes, so whatever needs it has an environment of its own.
.venv-torch/.torch:
	$(MAKE) install VENV=.venv-torch
	.venv-torch/bin/pip install --quiet torch==2.16.0 torchvision==0.29.2 torch-fidelity==0.4.0 timm==1.1.0 transformers==5.27.1
	touch $@

test-oracles: .venv-torch/.torch
	.venv-torch/bin/pytest tests/oracles

benchmark: .venv-torch/.torch
	.venv-torch/bin/python -m benchmarks.speed --json "$(JSON)"

# COCO names a folder with a few real-sized photos in the 2017 layout.
benchmark-data: .venv-torch/.torch
	.venv-torch/bin/python -m benchmarks.data --source "$(COCO)"

benchmark-scoring: .venv-torch/.torch
	.venv-torch/bin/python -m benchmarks.scoring --source "$(COCO)"

# Pins the newest versions that setup.cfg allows.
constraints:
	launch/venv.sh .venv-newest
	.venv-newest/bin/pip install --quiet --editable ".[train,demo,dev]"
	.venv-newest/bin/pip freeze --exclude-editable > constraints.txt
	rm -r .venv-newest
