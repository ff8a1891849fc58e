"""Small scenes and videos whose right answers are known."""

import gc
from fractions import Fraction

import av
import numpy as np

from railpath import Scene, Track
from railpath.cli import app
from railpath.geometry.polylines import compute_normals, compute_norms, project_onto_polyline
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.layout import STEP_M, Layout, Line
from railpath.render.world_camera import WorldCamera

Z = np.arange(-40, 300, STEP_M)
CAB = WorldCamera((0, 2.5, 0), 0, 0.1, 0, 1.0, (640, 352))


def build_layout(*lines, curve=0.0):
    """A through track at offset 0, which is line 1, and these further lines."""
    return Layout(Z, curve * Z**2 / 2, 1.505, [Line(0 * Z, Z[0], Z[-1]), Line(0 * Z, Z[0], Z[-1]), *lines], [1])


def create_parallel_line(offset):
    return Line(0 * Z + offset, Z[0], Z[-1])


def create_facing_branch(toe, side=1):
    return Line(side * (Z - toe).clip(0) ** 2 / 380, toe, Z[-1], leaves=1)


def create_trailing_branch(toe, side=1):
    return Line(side * (toe - Z).clip(0) ** 2 / 380, Z[0], toe, joins=1)


def create_crossing_line(at, slope):
    return Line(slope * (Z - at), Z[0], Z[-1])


def label_layout(plan, camera=CAB, view="cab"):
    return GroundTruthBuilder(plan, camera).build_scene(view, [(1, 0.0)])


def build_overhead_scene(*centers, gauge=30.0, size=(512, 288)):
    tracks = [
        Track(c - compute_normals(c) * gauge / 2, c + compute_normals(c) * gauge / 2, id=n)
        for n, c in enumerate(centers)
    ]
    return Scene("overhead", *size, tracks)


def sample_straight_line(start, end):
    return np.linspace(np.array(start, float), np.array(end, float), 32)


def measure_gap_px(line, truth):
    """Mean pixels from a line to the true one."""
    return compute_norms(project_onto_polyline(truth, line) - line).mean()


def write_video(
    file, images, times=None, rate=25, codec="libx264", layout="yuv420p", rotation=0, encoding=None, **options
):
    """`encoding` holds the encoder's options, and `options` the container's."""
    quality = {"crf": "14"} if codec == "libx264" else {}
    tick = Fraction(1, 30_000) if codec == "libx264" and file.suffix != ".avi" else 1 / Fraction(rate)
    with av.open(str(file), "w", **options) as container:
        stream = container.add_stream(codec, rate=rate, options={"g": "5", "bf": "0"} | quality | (encoding or {}))
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = layout
        encoder.time_base = tick
        if rotation:
            stream.set_display_rotation(rotation)
        for index, picture in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts = round((times[index] if times else index / rate) / tick)
            frame.time_base = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file


def get_small_frames(ride, count):
    """Frames of a rendered ride at a quarter of their size, where the rails do not matter."""
    return [ride("cab")[index % 30][0][::4, ::4] for index in range(count)]


def run_detect(*arguments, view="cab"):
    """Runs `railpath detect` in this process, and gives its exit status. Bad usage raises."""
    try:
        return app(["detect", *map(str, arguments), "--view", view], standalone_mode=False)
    finally:
        gc.enable()
        gc.unfreeze()
