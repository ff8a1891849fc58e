"""Runs the command line for benchmarks, and stores their results."""

import json
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import psutil

from railpath.inference.backends import count_cores

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results"
IMAGES = ROOT / "docs/images"


def describe_machine():
    cpu_info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", cpu_info)
    libraries = {library: version(library) for library in ("openvino", "onnxruntime", "torch", "av")}
    return {
        "cpu": name[1] if name else platform.processor(),
        "cores": count_cores(),
        "bfloat16": "_bf16" in cpu_info,
    } | libraries


def run_command(*arguments, status=0, program=("-m", "railpath"), env=None):
    """Runs the command line once. Returns its milliseconds, and its resident megabytes sampled every 10 ms."""
    start = time.perf_counter()
    memory_mb = []
    process = psutil.Popen(
        [sys.executable, *program, *map(str, arguments)], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        memory_mb.append(process.memory_info().rss / 1e6)
        time.sleep(0.01)
    assert process.returncode == status, arguments
    return 1000 * (time.perf_counter() - start), memory_mb


def save_results(name, figures):
    """Merges `figures` into results/NAME.json, so that one part of a benchmark can be rerun alone."""
    file = RESULTS / f"{name}.json"
    content = (json.loads(file.read_text()) if file.exists() else {}) | {"machine": describe_machine()} | figures
    rounded = json.loads(json.dumps(content), parse_float=lambda text: round(float(text), 3))
    file.write_text(json.dumps(rounded, indent=1) + "\n")
    print(json.dumps({key: rounded[key] for key in figures}, indent=1))
