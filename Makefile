# make run [DATA=path [NORMAL=label]]   the whole job: on your graphs, or else on an example in example/
# make test                             the tests
# make setup                            only the environment that both use
PYTHON ?= python3

.PHONY: run test setup

run: setup
ifdef DATA
	.venv/bin/lgkde run "$$DATA" $(if $(NORMAL),--normal-label="$$NORMAL")
else
	.venv/bin/lgkde example example
endif

test: setup
	OMP_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist loadfile

# Git holds no placeholder in data/train, since DVC refuses to version a folder that Git tracks.
setup: .venv/.installed
	@mkdir -p data/train

# pip leaves alone whatever is already at its pinned version.
.venv/.installed: pyproject.toml requirements.lock
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --disable-pip-version-check -c requirements.lock -e '.[dev]'
	touch $@
