SHELL := bash
IN_ENV := . .venv/env.sh &&
SOURCES := CMakeLists.txt package.xml scripts/command.in \
	$(shell find f2mf_ros config examples launch msg weights -type f -not -name '*.pyc' -not -name '* *')

.PHONY: setup demo test lint

setup: .venv/built

# make demo [SOURCE=bag|video|folder] [TOPIC=/camera/image] [FPS=30]
demo: setup
	@$(IN_ENV) python -m f2mf_ros.nodes.demo demo.mp4 "$$SOURCE" "$$TOPIC" "$$FPS"

test: setup
	$(IN_ENV) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest

lint: setup
	$(IN_ENV) ruff check . && ruff format --check . && mypy && lint-imports

.venv/env.sh: requirements.txt requirements-dev.txt scripts/setup.sh $(wildcard scripts/ros-wheels*.txt)
	scripts/setup.sh

.venv/built: .venv/env.sh $(SOURCES)
	. .venv/ros.sh && . .venv/bin/activate && MAKEFLAGS=-j2 colcon --log-base .venv/log build --base-paths . \
		--build-base .venv/build --install-base .venv/install --cmake-args -Wno-dev -DBUILD_TESTING=OFF
	@touch $@
