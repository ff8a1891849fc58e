import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
DATA_SUFFIXES = {".onnx", ".npz", ".json", ".html", ".css", ".js"}
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_detects_from_outside_the_checkout(tmp_path, photo, records, route):
    def run(*command, **options):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *OFFLINE, ROOT)
        [source] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", "site", source)
    data_files = {file.relative_to(ROOT / "src") for file in (ROOT / "src").rglob("*") if file.suffix in DATA_SUFFIXES}
    assert route == "git" or all((tmp_path / "site" / file).exists() for file in data_files)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert run(sys.executable, "-c", "import railpath; print(railpath.__file__)", env=environment).startswith(
        str(tmp_path)
    )
    actual = run(tmp_path / "site/bin/railpath", "detect", photo, "--view", "cab", "--json", "-", env=environment)
    assert records(actual)[0]["paths"]


def test_every_dependency_has_a_tested_version_within_its_bounds():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines), "only names and versions"
    tested = dict(line.split("==") for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            if requirement.name != "railpath":
                assert tested[canonicalize_name(requirement.name)] in requirement.specifier, requirement


@pytest.mark.parametrize(
    ("arguments", "extra"), [(["render", "scenes", "--view", "cab"], "render"), (["train", "labels.jsonl"], "train")]
)
def test_without_numba_one_line_names_the_extra(tmp_path, arguments, extra):
    script = "import sys; sys.modules['numba'] = None; from railpath.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert f".[{extra}]" in line
    assert result.returncode == 2


def test_with_openvino_only_the_other_engine_needs_onnx_runtime(photo):
    pytest.importorskip("openvino")
    script = f"""
import sys; sys.modules["onnxruntime"] = None
import railpath
assert railpath.Detector("cab")({str(photo)!r}).paths
railpath.Detector("cab", engine="onnxruntime")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[onnxruntime]"' in result.stderr.splitlines()[-1]
