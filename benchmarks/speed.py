"""Times every interface beside an earlier release and the peers' bare networks, in one run.

    python benchmarks/speed.py --release REVISION [--orthophoto FILE] [calls] [detect] [jobs] [scaling] [ray]

The first three parts are the default, and take about five minutes. The machine must be idle. It prints each ratio to
the release, and writes results/speed.json, the chart and the table in docs/speed.md.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import baselines
import cv2
import matplotlib.pyplot as plt
import numpy as np
from common import IMAGES, RESULTS, ROOT, run_command, save_results

from railpath.io.sources.images import write_image
from railpath.io.sources.video import VideoWriter
from railpath.render.renderer import Renderer

SEED = 9300
FULL_HD = (1920, 1080)
RENDER_SIZE = (960, 540)
ROUND_COUNT = 3
SHORT_VIDEO_FRAMES = 10
LONG_VIDEO_FRAMES = 160
TRAINING_STEPS = 10
CAB_CASE = "Cab, 1080p"
OVERHEAD_CASE = "Overhead, 1080p from low altitude"


def get_environments():
    """Returns the process environments of this checkout and of the release."""
    return {"now": dict(os.environ), "release": os.environ | {"PYTHONPATH": str(Path("release/src").absolute())}}


def time_command(version, *arguments):
    return run_command(*arguments, env=get_environments()[version])[0]


def time_call(call, repeat_count):
    """Returns the milliseconds of each call, after two to warm up."""
    times_ms = []
    for _ in range(repeat_count + 2):
        start = time.perf_counter()
        call()
        times_ms.append(1000 * (time.perf_counter() - start))
    return times_ms[2:]


def save_frames(name, images, size=FULL_HD):
    np.save(name, np.array([cv2.resize(image, size) for image in images]))
    return f"{name}.npy"


def render_stills(view, count, group=None, is_kept=lambda scene: True, size=RENDER_SIZE):
    stills = Renderer(view, size, SEED).generate_stills(group)
    return list(islice((image for image, scene in stills if is_kept(scene)), count))


@cache
def render_ride():
    return [cv2.resize(image, FULL_HD) for image, _ in Renderer("cab", RENDER_SIZE, SEED).generate_ride(40)]


@cache
def write_video(frame_count):
    """Returns a 1080p H.264 file of the ride, played forwards and backwards."""
    file = Path(f"ride-{frame_count}.mp4")
    with VideoWriter(file, quality=28) as writer:
        for index, image in zip(range(frame_count), cycle(render_ride() + render_ride()[::-1])):
            writer.write(image, index / 30)
    return file


def write_image_directory(count):
    directory = Path(f"images-{count}")
    write_image(render_ride()[0], directory / "0.jpg")
    for index in range(1, count):
        os.link(directory / "0.jpg", directory / f"{index}.jpg")
    return directory


def build_cases():
    """Returns the requests for timed_calls.py by name: the interface, the `Detector` arguments and the frames."""
    cab_images = render_stills("cab", 30)
    low_images = render_stills("overhead", 30, None, lambda scene: scene.tracks and "high" not in scene.extra["groups"])
    high_images = render_stills("overhead", 3, "high", lambda scene: scene.tracks, FULL_HD)
    ride = save_frames("ride", render_ride())
    few_cab = save_frames("few-cab", cab_images[:10])
    few_low = save_frames("few-low", low_images[:8])
    cab = {"view": "cab"}
    overhead = {"view": "overhead"}
    onnxruntime = {"engine": "onnxruntime"}
    return {
        CAB_CASE: ("still", cab, save_frames("cab", cab_images)),
        "Cab, with a facing switch": ("still", cab, save_frames("switch", render_stills("cab", 12, "facing-switch"))),
        "Cab, 640×360": ("still", cab, save_frames("small", cab_images[:10], (640, 360))),
        "Cab, 20 megapixels": ("still", cab, save_frames("large", cab_images[:4], (5472, 3648))),
        "Cab, in ONNX Runtime": ("still", cab | onnxruntime, few_cab),
        "Cab, tracker": ("tracker", cab, ride),
        "Cab, tracker in ONNX Runtime": ("tracker", cab | onnxruntime, ride),
        "Cab, tracker with a camera": ("camera", cab, ride),
        OVERHEAD_CASE: ("still", overhead, save_frames("low", low_images)),
        "Overhead, from low altitude in ONNX Runtime": ("still", overhead | onnxruntime, few_low),
        "Overhead, a 1080p still from high altitude": ("still", overhead, save_frames("high", high_images)),
        "Overhead, tracker from high altitude": ("tracker", overhead, save_frames("hover", high_images[:1] * 16)),
        "TPE-Net, 1080p": ("still", {"model": "tpenet"}, few_cab),
        "DWPIS, 1080p": ("still", {"model": "dwpis"}, few_low),
    }


def time_calls(_options):
    """The versions alternate, and each frame is timed in every round, since the machine's speed drifts."""
    script = [sys.executable, Path(__file__).with_name("timed_calls.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {version: subprocess.Popen(script, env=env, **pipes) for version, env in get_environments().items()}
    peers = {
        "TEP-Net's bare network, in OpenVINO": baselines.create_tep_net(),
        "TPE-Net's bare network, in PyTorch": baselines.create_tpe_net(),
    }
    times_ms = defaultdict(lambda: defaultdict(list))
    for name, request in [*build_cases().items()] * ROUND_COUNT:
        for version, worker in workers.items():
            print(json.dumps(request), file=worker.stdin, flush=True)
            times_ms[name][version].append(json.loads(worker.stdout.readline()))
            # Each runtime's threads spin for a while after their work.
            time.sleep(0.1)
        for peer, run in peers.items() if name == CAB_CASE else ():
            times_ms[peer]["now"].append(time_call(run, 3))
    for worker in workers.values():
        worker.communicate()
    figures = {}
    for name, versions in times_ms.items():
        frame_times_ms = {version: np.median(rounds, axis=0) for version, rounds in versions.items()}
        figures[name] = {version: np.median(times) for version, times in frame_times_ms.items()}
        figures[name]["slowest"] = frame_times_ms["now"].max()
    return figures


def time_detect(_options):
    """A frame's time is the difference between a long and a short video, which cancels the start-up."""
    videos = write_video(SHORT_VIDEO_FRAMES), write_video(LONG_VIDEO_FRAMES)
    image = write_image_directory(1) / "0.jpg"
    times_ms = defaultdict(lambda: defaultdict(list))

    def run_detect(version, source, *options):
        return time_command(version, "detect", source, "--view=cab", "--overwrite", "--json=out.jsonl", *options)

    def time_video(name, version, *options):
        short_ms, long_ms = (run_detect(version, video, *options) for video in videos)
        frame_ms = (long_ms - short_ms) / (LONG_VIDEO_FRAMES - SHORT_VIDEO_FRAMES)
        times_ms[f"`detect`: 1080p H.264 {name}, a frame"][version].append(frame_ms)

    # These runs fill the cache of compiled networks.
    run_detect("release", videos[0])
    run_detect("now", videos[0], "--warn", "--fov=60")
    for version in get_environments():
        run_detect(version, image)
        time_video("to records and a drawing", version, "--draw=drawn.mp4")
    time_video("with `--warn`", "now", "--warn", "--fov=60")
    for version in [*get_environments()] * ROUND_COUNT:
        time_video("to records", version)
        times_ms["`detect`: one image from a cold start"][version].append(run_detect(version, image))
    # The release has no --warn, so that row is compared with its plain run.
    warning_row, plain_row = (f"`detect`: 1080p H.264 {name}, a frame" for name in ("with `--warn`", "to records"))
    times_ms[warning_row]["release"] = times_ms[plain_row]["release"]
    return {name: {key: np.median(runs) for key, runs in versions.items()} for name, versions in times_ms.items()}


def time_jobs(options):
    """Each of these commands runs once, with its start-up."""
    run_command("render", "yard", "--view=overhead", "--orthophoto", f"--seed={SEED}")
    run_command("render", "labels", "--view=cab", "--count=8", f"--seed={SEED}")
    [yard] = Path("yard").glob("*.tif")
    video = write_video(LONG_VIDEO_FRAMES)
    run_command("detect", video, "--view=cab", "--json=ride.jsonl")
    orthophotos = {"a rendered yard of 1600×800": yard}
    if options.orthophoto:
        orthophotos[options.orthophoto.name] = options.orthophoto
    figures = defaultdict(dict)
    for version in get_environments():
        jobs = {
            f"`map`: {name}": ("map", file, f"--out={version}-{file.stem}.geojson")
            for name, file in orthophotos.items()
        }
        jobs[f"`review`: {LONG_VIDEO_FRAMES} frames"] = ("review", "ride.jsonl", f"--out={version}-review")
        training = ("train", "labels", f"--steps={TRAINING_STEPS}", "--rendered=0", f"--out={version}-run")
        jobs[f"`train`: {TRAINING_STEPS} steps and the export"] = training
        if version == "now":
            jobs["`inspect`: that yard"] = ("inspect", f"now-{yard.stem}.geojson", yard, "--out=inspection")
        for name, arguments in jobs.items():
            figures[name][version] = time_command(version, *arguments)
    return figures


def measure_scaling(_options):
    """Returns the time and peak memory of `detect` for inputs whose sizes differ tenfold."""
    sources = {f"{count} frames": write_video(count) for count in (330, 3300)}
    sources |= {f"{count} files": write_image_directory(count) for count in (200, 2000)}
    figures = {}
    for name, source in sources.items():
        time_ms, memory_mb = run_command("detect", source, "--view=cab", "--json=-")
        figures[name] = {"ms": time_ms, "MB": max(memory_mb)}
    return figures


def time_ray(_options):
    """From the arrival times of the records, once every worker has started."""
    detect = [sys.executable, "-m", "railpath", "detect", write_image_directory(960), "--view=cab", "--json=-", "--ray"]
    times_ms = defaultdict(list)
    for worker_count in (1, 2) * ROUND_COUNT:
        environment = os.environ | {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": worker_count})}
        with subprocess.Popen(detect, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as process:
            arrivals_s = [time.perf_counter() for _ in process.stdout][192:]
        assert process.returncode == 0
        times_ms[worker_count].append(1000 * np.polyfit(range(len(arrivals_s)), arrivals_s, 1)[0])
    return {f"{count} workers, ms an image": np.median(times) for count, times in times_ms.items()}


def publish_results():
    results = json.loads((RESULTS / "speed.json").read_text())
    figures = {name: values for part in DEFAULT_PARTS for name, values in results.get(part, {}).items()}
    rows = ["| Milliseconds for | Median | Slowest frame |", "|---|--:|--:|"]
    for name, values in figures.items():
        cells = (f"{values[key]:,.1f}" if key in values else "" for key in ("now", "slowest"))
        rows.append(f"| {name} | {' | '.join(cells)} |")
        if "release" in values:
            print(f"{values['now'] / values['release']:5.2f} of the release's time: {name}")
    page = ROOT / "docs/speed.md"
    table = re.compile(r"\| Milliseconds for \|.*?(?=\n\n)", re.DOTALL)
    page.write_text(table.sub("\n".join(rows), page.read_text(), count=1))

    peers = [name for name in figures if "bare" in name][::-1]
    cases = [CAB_CASE, OVERHEAD_CASE]
    figure, axes = plt.subplots(figsize=(7.5, 2), layout="constrained")
    names = peers + [f"railpath, whole frame: {name.lower()}" for name in cases]
    bars = axes.barh(names, [figures[name]["now"] for name in peers + cases], color=["grey"] * 2 + ["seagreen"] * 2)
    axes.bar_label(bars, fmt=" %.1f")
    axes.set_xlabel("ms a frame")
    axes.margins(x=0.1)
    figure.savefig(IMAGES / "speed.png", dpi=90)


DEFAULT_PARTS = {"calls": time_calls, "detect": time_detect, "jobs": time_jobs}
PARTS = DEFAULT_PARTS | {"scaling": measure_scaling, "ray": time_ray}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", required=True, help="the git revision of the release to compare with")
    parser.add_argument("--orthophoto", type=lambda text: Path(text).absolute(), help="a large GeoTIFF to map as well")
    parser.add_argument("parts", nargs="*", default=list(DEFAULT_PARTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        archive = Path(temporary_directory, "release.tar")
        subprocess.run(["git", "archive", "--output", archive, options.release], cwd=ROOT, check=True)
        os.chdir(temporary_directory)
        shutil.unpack_archive(archive, "release")
        for part in options.parts:
            save_results("speed", {part: PARTS[part](options)})
    publish_results()
