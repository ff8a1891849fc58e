# Any Python 3 that has pip. It only installs uv, which then finds or downloads the interpreter of .python-version.
PYTHON ?= python3
BIN = .venv/bin
UV = build/uv/bin/uv
INSTALL = $(UV) pip install --quiet --python .venv --only-binary :all: --constraints constraints.txt
DEMO = railpath-out/demo
NEWEST = build/newest
NEWEST_PYTHON = 3.15

.PHONY: demo test lint suite quick newest constraints

demo: .venv/installed
	$(BIN)/railpath render $(DEMO)/cab --view cab --ride 6 --size 960x540 --seed 5 --overwrite
	$(BIN)/railpath render $(DEMO)/overhead --view overhead --ride 6 --size 960x540 --seed 2 --overwrite
	$(BIN)/railpath detect $(DEMO)/cab/ride.mp4 --view cab --warn --camera $(DEMO)/cab/camera.yaml --json $(DEMO)/cab.jsonl --draw $(DEMO)/cab.mp4 --overwrite
	$(BIN)/railpath detect $(DEMO)/overhead/ride.mp4 --view overhead --json $(DEMO)/overhead.jsonl --draw $(DEMO)/overhead.mp4 --overwrite
	$(BIN)/railpath render $(DEMO)/yard --view overhead --orthophoto --seed 3 --overwrite
	$(BIN)/railpath map $(DEMO)/yard/yard.tif --out $(DEMO)/yard.geojson --draw $(DEMO)/yard.png --overwrite
	$(BIN)/railpath inspect $(DEMO)/yard.geojson $(DEMO)/yard/yard.tif --out $(DEMO)/inspection --overwrite
	$(BIN)/railpath review $(DEMO)/cab.jsonl --out $(DEMO)/review --overwrite
	@echo "Play $(DEMO)/cab.mp4 and $(DEMO)/overhead.mp4, and see the map in $(DEMO)/yard.png"
	@echo "Open $(DEMO)/review/index.html and $(DEMO)/inspection/index.html"

test: lint suite

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

suite: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

quick: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quick

# Runs the main job as a new user would: pip, the newest Python, and the newest libraries that pyproject.toml allows.
newest: $(UV)
	$(UV) venv --quiet --clear --seed --python $(NEWEST_PYTHON) $(NEWEST)
	$(NEWEST)/bin/python -m pip install --quiet --no-compile --only-binary :all: .
	$(NEWEST)/bin/railpath detect docs/images/switch.jpg --view cab --warn --json $(NEWEST)/out.jsonl --draw $(NEWEST)/out
	$(UV) pip install --quiet --python $(NEWEST) --only-binary :all: --requirements pyproject.toml --extra test
	$(NEWEST)/bin/pytest --quiet tests/test_main_job.py -k "not both_engines"

# Moves constraints.txt to the latest releases. PyTorch pins its own GPU libraries.
constraints: $(UV) .venv/pyvenv.cfg
	$(UV) pip compile --quiet pyproject.toml --extra dev --python .venv --only-binary :all: --no-header --no-annotate \
		> build/constraints.txt
	grep -vE '^(nvidia-|cuda-|triton=)' build/constraints.txt > constraints.txt

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet "uv>=0.14.1"

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(INSTALL) --editable ".[map,render]"
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/installed
