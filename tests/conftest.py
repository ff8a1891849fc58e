import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from guard import Guard
from hypothesis import settings
from PIL import Image

import railpath
from railpath.render.renderer import DEFAULT_SIZES, Renderer

IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if IS_WORKER:
    # Each worker has one core, and PyTorch's threads would spin while they wait for the other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

SLOW_IMPORT = re.compile(
    r"^(import|from) (multiprocessing|railpath.training|selenium|streams|subprocess|torch|transformers|vehicles)\b",
    re.MULTILINE,
)
SLOW_FIXTURES = {"data", "offline"}
WHOLE_JOBS = {
    "test_inspect.py",
    "test_inspect_network.py",
    "test_main_job.py",
    "test_map_command.py",
    "test_map_flight.py",
    "test_survey_scenes.py",
}


def pytest_addoption(parser):
    text = (
        "leave out the tests that start processes, load PyTorch, wait on sockets, run whole jobs or read real footage"
    )
    parser.addoption("--quick", action="store_true", help=text)


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.match("test_*.py"):
        has_slow_import = SLOW_IMPORT.search(collection_path.read_text(encoding="utf-8"))
        return bool(has_slow_import or collection_path.name in WHOLE_JOBS) or None
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        slow = [item for item in items if SLOW_FIXTURES.intersection(item.fixturenames) or "slow" in item.keywords]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    """Compiled networks go to a scratch folder that the workers share. Downloaded models stay where they are."""
    usual_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(usual_cache / "huggingface"))
    scratch = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((scratch.parent if IS_WORKER else scratch) / "cache")


@pytest.fixture(scope="session")
def data():
    if "RAILPATH_DATA" not in os.environ:
        pytest.skip("RAILPATH_DATA is not set")
    return Path(os.environ["RAILPATH_DATA"])


@pytest.fixture(scope="session")
def renderer():
    return cache(lambda view: Renderer(view, DEFAULT_SIZES[view], seed=4))


@pytest.fixture(scope="session")
def detector():
    return cache(railpath.Detector)


@pytest.fixture(scope="session")
def ride(renderer):
    """For a view: 30 frames with their labels."""
    return cache(lambda view: list(renderer(view).generate_ride(30)))


@pytest.fixture(scope="session")
def plain_line(renderer):
    """For a view: a picture of a track in the open. At a doubtful junction, rounding can decide which way it runs."""

    def is_plain(scene):
        return scene.tracks and not scene.junctions and "tree-cover" not in scene.extra["groups"]

    return cache(
        lambda view: next(picture for picture, scene in renderer(view).generate_stills("ballast") if is_plain(scene))
    )


@pytest.fixture(scope="session")
def picture(ride):
    return ride("cab")[0][0]


@pytest.fixture
def photo(tmp_path, picture):
    Image.fromarray(picture).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.fixture
def offline(tmp_path_factory):
    """Keeps child processes on loopback, and fails the test if one asks for another address."""
    guard = Guard(tmp_path_factory.mktemp("offline") / "log.jsonl")
    yield guard
    assert guard.logged("refused") == []


@pytest.fixture
def cli(tmp_path, tmp_path_factory, offline):
    """Runs a command offline, in `tmp_path` and with an empty home directory.

    It checks the exit status, that no traceback or leak message is shown, and that no library stores telemetry.
    """
    home = tmp_path_factory.mktemp("home")

    def run(*arguments, status=0, env=None, **options):
        command = [sys.executable, "-m", "railpath", *map(str, arguments)]
        environment = offline.environment(env) | {"HOME": str(home)}
        environment.pop("ORT_DISABLE_TELEMETRY", None)
        options = {"stdout": subprocess.PIPE, "env": environment} | options
        result = subprocess.run(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, timeout=600, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert "nanobind" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        # Ray keeps the token that guards a local cluster there.
        assert {path.name for path in home.iterdir()} <= {".ray"}
        assert not Path(os.environ["XDG_CACHE_HOME"], "Microsoft").exists(), "ONNX Runtime's telemetry store"
        return result

    return run


@pytest.fixture
def records():
    return lambda text: [
        json.loads(line) for line in (text if isinstance(text, str) else text.read_text()).splitlines()
    ]
