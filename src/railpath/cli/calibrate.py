from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from railpath.cli import options
from railpath.cli.terminal import print_message
from railpath.errors import UsageError
from railpath.io.files import check_outputs

DURATION_S = 60.0
TARGET_FRAME_COUNT = 100
DEFAULT_STRIDE = 10
"""For a source whose frame count is unknown."""


def calibrate(
    footage: Annotated[str, Argument(help="A video, bag, stream or directory from the cab, with the vehicle moving.")],
    out: Annotated[Path, Option(metavar="FILE", help="The camera file to write.")],
    camera: Annotated[
        Path | None, Option(metavar="FILE", help="The lens, as ROS or OpenCV calibrated it. A bag may hold its own.")
    ] = None,
    field_of_view: options.FieldOfView = None,
    gauge: options.OptionalGauge = None,
    start: Annotated[float, Option(min=0, metavar="SECONDS", help="Where the minute that is used begins.")] = 0.0,
    model: options.Model = "compact",
    topic: options.Topic = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find a cab camera's height, angles and dashboard from a minute of footage."""
    from railpath.applications.calibration import mount_estimation
    from railpath.geometry.camera import Camera
    from railpath.geometry.lens import Lens
    from railpath.inference.detector import Detector
    from railpath.io.formats.cameras import read_camera
    from railpath.io.sources.frame_source import resolve_sources
    from railpath.io.sources.timing import Excerpt

    inputs = resolve_sources(footage, topic)
    if not camera and field_of_view is None and inputs[0].kind == "bag":
        camera = inputs[0].path
    if (camera is None) == (field_of_view is None):
        raise UsageError("give the lens either as --camera FILE or, if it has no distortion, as --fov DEGREES")
    check_outputs([out], overwrite, [item.path for item in inputs] + ([camera] if camera else []))
    excerpt = Excerpt(start, start + DURATION_S)
    sampled_sources = []
    for item in inputs[:: max(len(inputs) // TARGET_FRAME_COUNT, 1)]:
        frame_count = replace(item, excerpt=excerpt).estimate_frame_count()
        stride = max(frame_count // TARGET_FRAME_COUNT, 1) if frame_count else DEFAULT_STRIDE
        sampled_sources.append(replace(item, excerpt=replace(excerpt, every=stride)))
    detector = Detector("cab", model)
    frames = islice(chain.from_iterable(detector.read_sources(sampled_sources)), 2 * TARGET_FRAME_COUNT)
    scenes = (scene for _, scene in detector.track_frames(frames, steady=False))
    first_scene = next(scenes)
    initial_camera = (
        read_camera(camera, topic, inputs)
        if camera
        else Camera(Lens.pinhole((first_scene.width, first_scene.height), field_of_view or 0))
    )
    calibration = mount_estimation.calibrate_camera(
        replace(initial_camera, gauge_m=gauge or initial_camera.gauge_m), chain([first_scene], scenes)
    )
    calibration.camera.save(out)
    mount = calibration.camera.mount
    assert mount
    print_message(
        f"From {calibration.frame_count} frames: {mount.height_m:.2f} m above the rails, "
        f"{mount.left_m:.2f} m left of the centerline; "
        f"pitch {mount.pitch_deg:.1f}°, yaw {mount.yaw_deg:.1f}°, roll {mount.roll_deg:.1f}°; "
        f"{calibration.camera.hidden.mean():.0%} of the image hidden"
    )
    for note in calibration.notes:
        print_message(f"Note: {note}")
    print_message(f"Wrote {out}")
