SHELL := bash
IN_ENV := . .venv/env.sh &&
PACKAGE := CMakeLists.txt package.xml config examples f2mf_ros launch msg scripts weights
SOURCES := $(shell find $(PACKAGE) -type f -not -name '*.pyc' -not -name '* *')

.PHONY: setup demo test lint

# make setup [PYTHON=python3.12] [EXTRAS="report train dev"]; a car needs none of the extras
setup: .venv/built

# make demo [SOURCE=bag|video|folder] [TOPIC=/camera/image] [FPS=30]
demo: setup
	@$(IN_ENV) python -m f2mf_ros.nodes.demo demo.mp4 "$$SOURCE" "$$TOPIC" "$$FPS"

# make test [JOBS=2]; each process has one thread, and runs whole files so that their fixtures are made once.
# xdist's own order would leave the files with few tests to the end, and those are the slowest.
JOBS ?= 2
test: setup
	$(IN_ENV) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1 python -m pytest -p xdist -n $(JOBS) --dist loadfile --no-loadscope-reorder

lint: setup
	$(IN_ENV) ruff check . && ruff format --check . && mypy && lint-imports

.venv/env.sh: .python-version scripts/setup.sh scripts/keep_installed.py $(wildcard requirements*.txt scripts/ros-wheels*.txt)
	scripts/setup.sh

# From a copy, because CMake refuses NumPy's headers in a .venv/ that is inside the source folder.
.venv/built: .venv/env.sh $(SOURCES)
	@rm -rf .venv/src && mkdir .venv/src && cp -a $(PACKAGE) .venv/src
	@echo "Building into .venv/install; the log is .venv/build.log."
	@. .venv/ros.sh && . .venv/bin/activate && COLCON_LOG_LEVEL=error MAKEFLAGS=-j2 python -m colcon --log-base .venv/log build --base-paths .venv/src \
		--build-base .venv/build --install-base .venv/install --cmake-args -Wno-dev -DBUILD_TESTING=OFF >.venv/build.log
	@touch $@
