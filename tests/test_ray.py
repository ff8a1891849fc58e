"""Every cluster here runs under the offline hook and, where Linux allows it, in a network with only loopback."""

import json
import shutil
import subprocess
import sys

import pytest
from guard import own_network
from helpers import write_video

# Runs a command, kills its first busy worker, and saves the cluster's listening addresses.
WORKER_KILLER = """
import contextlib, json, pathlib, sys, time
import psutil

process = psutil.Popen(sys.argv[1:])
killed = False
while not killed and process.poll() is None:
    time.sleep(0.05)
    with contextlib.suppress(psutil.NoSuchProcess):
        descendants = process.children(recursive=True)
        if busy := [child for child in descendants if "_run_task" in " ".join(child.cmdline()[:1])]:
            connections = [connection for child in descendants for connection in child.net_connections()]
            busy[0].kill()
            killed = True
            listening = [connection.laddr.ip for connection in connections if connection.status == "LISTEN"]
            pathlib.Path("listening.json").write_text(json.dumps(listening))
sys.exit(process.wait())
"""

TASKS = """
import glob, os, sys, time
import requests
from railpath.cluster import LOCAL, FailedTask, run_in_order

# On a machine with this device, Ray would ask Google's metadata server about it.
requests.get = lambda url, **_: sys.exit(f"asked for {url}")
real_glob = glob.glob
glob.glob = lambda pattern, **options: ["/dev/accel0"] if pattern == "/dev/accel*" else real_glob(pattern, **options)

def process_task(state, task):
    import ray
    assert "TPU" not in ray.cluster_resources()
    time.sleep(0.5 if task == 1 else 0)
    state["uses"] = state.get("uses", 0) + 1
    yield 6 // task, os.getpid(), state["uses"]

results = list(run_in_order(dict, process_task, [1, 2, 0, 3, 6], LOCAL))
failed = results.pop(2)
assert failed.task == 0 and "by zero" in failed.cause, failed
assert [value for value, _, _ in results] == [6, 3, 2, 1], results
assert len({(worker, uses) for _, worker, uses in results}) == 4, results
"""


@pytest.fixture
def run_python(tmp_path, offline):
    def run_arguments(*arguments):
        command = [*own_network(), sys.executable, *arguments]
        options = {"cwd": tmp_path, "env": offline.environment(), "timeout": 600}
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout

    return run_arguments


def test_records_equal_a_plain_run_though_a_worker_is_killed(run_python, offline, cli, tmp_path, photo, ride):
    (tmp_path / "in").mkdir()
    for index in range(40):
        shutil.copy(photo, tmp_path / f"in/{index}.png")
    write_video(tmp_path / "in/20a.mp4", [image[::2, ::2] for image, _ in ride("cab")] * 10)
    arguments = ["detect", "in", "--view", "cab", "--json", "-"]

    ray_output = run_python("-c", WORKER_KILLER, sys.executable, "-m", "railpath", *arguments, "--ray")

    assert ray_output == cli(*arguments).stdout
    listening = set(json.loads((tmp_path / "listening.json").read_text()))
    assert listening
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    started = "\n".join(offline.logged("started"))
    assert "default_worker.py" in started, "the hook must reach the workers"
    assert "dashboard.py" not in started, "this process asks the cloud's metadata addresses"


def test_tasks_stay_in_order_after_a_failed_one(run_python):
    run_python("-c", TASKS)
