"""Measures the time and memory to reject input past a limit, and the memory over an hour of video.

python benchmarks/limits.py [refusals] [hour]
"""

import json
import os
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from common import run_command, save_results
from PIL import Image

from railpath.io.sources.video import VideoWriter
from railpath.render.renderer import Renderer

RATE, RIDE_FRAMES = 10, 50


def write_oversized_inputs():
    Image.new("1", (40_000, 40_000)).save("bomb.png")
    yield "picture of 1,600 megapixels", ("detect", "bomb.png", "--json=-")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    points = "[" + "[123.5,456.5]," * 5_000_000 + "[1,2]]"
    labelme = json.dumps({"shapes": [{"label": "rail", "points": None}], "imagePath": "a.png"})
    for name, file, text in (
        ("JSON nested 10 million deep", "deep.json", "[" * 10_000_000),
        ("XML entities", "laughs.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotations>&e10;</annotations>'),
        ("labelme shape of 5 million points", "long.json", labelme.replace("null", points)),
        ("record of 5 million points", "long.jsonl", f'{{"tracks":[{{"left":{points}}}]}}'),
    ):
        Path(file).write_text(text)
        yield name, ("convert", file, "out.jsonl")


def measure_refusals():
    runs = {name: run_command(*arguments, "--view=cab", status=1) for name, arguments in write_oversized_inputs()}
    return {name: {"seconds": ms / 1000, "mb": max(memory)} for name, (ms, memory) in runs.items()}


def measure_hour():
    """Repeats the packets of a short ride for an hour, so that each repetition is also a scene cut."""
    with VideoWriter(Path("short.mp4")) as writer:
        for index, (image, _) in enumerate(Renderer("cab", (640, 360), 9100).generate_ride(RIDE_FRAMES)):
            writer.write(image, index / RATE)
    with av.open("short.mp4") as short, av.open("hour.mkv", "w") as long:
        stream = long.add_stream_from_template(short.streams.video[0])
        packets = [bytes(packet) for packet in short.demux() if packet.size]
        for index in range(3600 * RATE):
            packet = av.Packet(packets[index % len(packets)])
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, RATE), index, index
            packet.is_keyframe = index % len(packets) == 0
            long.mux(packet)
    _, memory = run_command("detect", "hour.mkv", "--view=cab", "--json=out.jsonl")
    with Path("out.jsonl").open() as lines:
        frames = sum(1 for _ in lines)
    return {"frames": frames, "peak_mb_by_tenth": [part.max() for part in np.array_split(memory, 10)]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        for name, measure in {"refusals": measure_refusals, "hour": measure_hour}.items():
            if name in sys.argv or len(sys.argv) == 1:
                save_results("limits", {name: measure()})
