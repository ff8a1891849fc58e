"""Measures the review page's time and memory for six minutes and for an hour of 1080p.

python benchmarks/review.py [DIRECTORY]

DIRECTORY keeps the footage and its records (5 GB), so that a second run need not make them again.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import psutil
from common import ROOT, run_command, save_results

from railpath.render.renderer import Renderer

sys.path.append(str(ROOT / "tests"))
from browsing import set_screen, start_browser

RATE = 30
SIZE = (1920, 1080)
LOOP_FRAMES = 60
ENCODING = {"g": str(RATE), "b": "8M", "preset": "veryfast"}
"""A key frame a second, as cameras have."""
SEEK_COUNT = 60
PLAY_S = 8
WAIT_UNTIL_PAINTED_SCRIPT = """
const [frame, done] = arguments;
const stage = document.getElementById("stage");
const start = frame ? performance.now() : 0;
const finish = () => requestAnimationFrame(() => done(performance.now() - start));
const check = () => stage.dataset.shown === String(frame) ? finish() : setTimeout(check, 4);
if (frame) location.hash = `frame=${frame}`;
check();
"""
"""Frame 0 is timed from the start of loading the page."""


def write_loop(file):
    """Two seconds of a rendered ride, and what `detect` finds in them."""
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options=ENCODING)
        stream.codec_context.width = SIZE[0]
        stream.codec_context.height = SIZE[1]
        for image, _ in Renderer("cab", (960, 540), seed=5).generate_ride(LOOP_FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24").reformat(*SIZE, "yuv420p")))
        container.mux(stream.encode(None))
    run_command("detect", file, "--view", "cab", "--json", file.with_suffix(".jsonl"))


def repeat_loop(loop, file, frames):
    """Repeats the loop's packets and records, since encoding and detecting an hour would take hours."""
    with av.open(str(loop)) as source, av.open(str(file), "w") as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        for start in range(0, frames, LOOP_FRAMES):
            source.seek(0)
            for packet in filter(lambda packet: packet.size, source.demux()):
                shift = int(Fraction(start, RATE) / packet.time_base)
                packet.pts += shift
                packet.dts += shift
                packet.stream = stream
                container.mux(packet)
    results = list(map(remove_timestamp, loop.with_suffix(".jsonl").read_text().splitlines()))
    with file.with_suffix(".jsonl").open("w") as lines:
        for frame in range(frames):
            timestamp = json.dumps({"source": file.name, "frame": frame, "time": round(frame / RATE, 6)})
            lines.write(f"{{{timestamp[1:-1]},{results[frame % LOOP_FRAMES][1:-1]}}}\n")


def remove_timestamp(line):
    record = {key: value for key, value in json.loads(line).items() if key not in ("source", "frame", "time")}
    return json.dumps(record, separators=(",", ":"))


def prepare_video(directory, minutes):
    """Returns the video, whose records are beside it."""
    loop = directory / "loop.mp4"
    video = directory / f"{minutes}-minutes.mp4"
    if not loop.with_suffix(".jsonl").exists():
        write_loop(loop)
    if not video.with_suffix(".jsonl").exists():
        repeat_loop(loop, video, minutes * 60 * RATE)
    return video


def measure_memory_mb(browser):
    """Of all its processes, with shared pages counted once."""
    processes = psutil.Process(browser.service.process.pid).children(recursive=True)
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def measure_browser(page, frames):
    with start_browser() as browser:
        set_screen(browser, 1366, 768)
        browser.get("about:blank")
        time.sleep(3)
        empty_mb = measure_memory_mb(browser)
        browser.get(page.as_uri())
        open_ms = browser.execute_async_script(WAIT_UNTIL_PAINTED_SCRIPT, 0)
        seeks_ms = []
        memory_mb = []
        for frame in random.Random(0).sample(range(1, frames), SEEK_COUNT):
            seeks_ms.append(browser.execute_async_script(WAIT_UNTIL_PAINTED_SCRIPT, frame))
            if len(seeks_ms) % 10 == 0:
                memory_mb.append(measure_memory_mb(browser))
        browser.find_element("id", "play").click()
        for _ in range(PLAY_S):
            time.sleep(1)
            memory_mb.append(measure_memory_mb(browser))
    return {
        "open_ms": open_ms,
        "seek_ms_median": statistics.median(seeks_ms),
        "seek_ms_95": statistics.quantiles(seeks_ms, n=20)[-1],
        "seek_ms_worst": max(seeks_ms),
        "empty_browser_mb": empty_mb,
        "page_mb": max(memory_mb) - empty_mb,
    }


def measure_build(video, page):
    records = video.with_suffix(".jsonl")
    build_ms, memory_mb = run_command("review", records, "--out", page.parent, "--overwrite")
    return {
        "video_mb": video.stat().st_size / 1e6,
        "records_mb": records.stat().st_size / 1e6,
        "events": len((page.parent / "events.csv").read_text().splitlines()) - 1,
        "build_s": build_ms / 1000,
        "build_mb": max(memory_mb),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(sys.argv[1] if sys.argv[1:] else temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        page = Path(temporary_directory, "review/index.html")
        short = measure_build(prepare_video(directory, 6), page)
        hour = measure_build(prepare_video(directory, 60), page) | measure_browser(page, 60 * 60 * RATE)
        save_results("review", {"6 minutes": short, "60 minutes": hour})
