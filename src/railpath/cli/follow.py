from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from railpath.cli import options
from railpath.cli.terminal import print_message
from railpath.errors import UsageError

if TYPE_CHECKING:
    from railpath.inference.detector import Detector
    from railpath.io.sources.frames import Frame


def follow(
    source: Annotated[
        str, Argument(metavar="INPUT", help="camera:0, a stream URL, or a video or bag to replay in real time.")
    ],
    mavlink: Annotated[
        str | None,
        Option(metavar="URL", help="The autopilot, such as udpin:127.0.0.1:14540. Without it, nothing is sent."),
    ] = None,
    vehicle: Annotated[
        int | None,
        Option(min=1, max=255, metavar="ID", help="The MAVLink system id to steer, where the link has several."),
    ] = None,
    speed: Annotated[float, Option(min=0, max=20, metavar="M/S", help="The maximum commanded speed.")] = 2.0,
    beside: Annotated[float, Option(metavar="METRES", help="Fly this far right of the track; negative is left.")] = 0.0,
    gauge: options.Gauge = 1.435,
    camera_yaw: Annotated[
        float, Option(metavar="DEGREES", help="Where the image's top points, clockwise from the nose.")
    ] = 0.0,
    camera_pitch: Annotated[
        float, Option(metavar="DEGREES", help="Down from the horizon; below 90 needs --fov.")
    ] = 90.0,
    field_of_view: options.FieldOfView = None,
    camera: Annotated[
        Path | None, Option(metavar="FILE", help="A ROS or OpenCV calibration file, in place of --fov.")
    ] = None,
    model: options.Model = "compact",
    records: options.Records = "-",
    drawings: options.Drawings = None,
    topic: options.Topic = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Steer a drone along a track. This has not been flown: try it in a simulator first.

    Sends velocity set-points to one vehicle, and never arms, takes off or changes mode. Commands zero velocity when
    the track is lost, the image is old or frozen, or the program ends.
    """
    from railpath.applications.batch import outputs
    from railpath.applications.follow.follower import Follower
    from railpath.applications.follow.mavlink import Autopilot
    from railpath.applications.follow.overlay import draw_guidance
    from railpath.applications.follow.steering import Steering
    from railpath.geometry.camera import Camera
    from railpath.inference.detector import Detector
    from railpath.io.formats.records import format_record
    from railpath.io.sources.frame_source import replay_in_real_time, resolve_sources

    if vehicle and not mavlink:
        raise UsageError("--vehicle needs --mavlink")
    calibrated_camera = Camera.load(camera, topic) if camera else None
    follower = Follower(speed, beside, gauge, camera_yaw, camera_pitch, field_of_view, calibrated_camera)
    inputs = resolve_sources(source, topic)
    if len(inputs) > 1 or (mavlink and inputs[0].kind == "still"):
        raise UsageError(f"{source}: a drone is steered by one camera, stream, video or bag")
    detector = Detector("overhead", model, device=device)
    [(frame_source, target)] = outputs.plan_outputs(
        inputs, records, drawings, overwrite, [Path(model), *filter(None, [camera])]
    )
    frames = (
        frame_source.read_frames()
        if frame_source.kind == "live"
        else replay_in_real_time(_warm_up_detector(detector, frame_source.read_frames()))
    )
    # The autopilot is entered last, so that it sends zeros before any file is closed.
    with (
        outputs.open_record_writer(records) as write,
        outputs.open_drawing_writer(target) as show,
        Autopilot(mavlink, vehicle) if mavlink else nullcontext() as autopilot,
    ):
        if autopilot:
            print_message(f"Steering vehicle {autopilot.vehicle.system}")
        steer = Steering(follower, autopilot, is_live=frame_source.kind == "live", report=print_message)
        for frame, scene in detector.track_frames(frames):
            guidance = steer(frame, scene)
            scene.extra["guidance"] = asdict(guidance) if guidance else None
            write(format_record(scene))
            show(frame, partial(draw_guidance, scene, guidance, camera=follower.get_camera(frame.size)))


def _warm_up_detector(detector: Detector, frames: Iterator[Frame]) -> Iterator[Frame]:
    """Compiles the network before the replay starts, since the delay would count toward the track-loss timeout."""
    first = next(frames)
    detector.detect_frame(first)
    yield first
    yield from frames
