import gc
import json
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

from railpath.cli import options
from railpath.cli.terminal import print_error, print_message, report_skipped, track_progress
from railpath.defaults import HALF_WIDTH_M, OBJECT_MODEL
from railpath.errors import UsageError
from railpath.io.files import choose_output_directory

if TYPE_CHECKING:
    from railpath.applications.batch.outputs import BatchItem
    from railpath.applications.batch.resume import RunConfig
    from railpath.geometry.camera import Camera
    from railpath.io.formats.boxes import BoxFile
    from railpath.io.sources.frame_source import FrameSource

NEUTRAL_PARAMETERS = ("inputs", "records", "drawings", "device", "ray", "resume", "overwrite")
"""They do not change a frame's record. `--resume` requires every other option to be equal, including future ones."""
CHECKED_PARAMETERS = ("view", "model", "blades", "start", "end", "every")
"""`--resume` compares their effect, not their values."""


def detect(
    context: Context,
    inputs: Annotated[list[str], Argument(help="Images, videos, bags, directories, stream URLs, or camera:0.")],
    view: options.OptionalView = None,
    model: options.Model = "compact",
    blades: options.Blades = "blades",
    records: options.Records = None,
    drawings: options.Drawings = None,
    start: Annotated[float, Option(min=0, metavar="SECONDS", help="Begin this far into each video or bag.")] = 0.0,
    end: Annotated[float | None, Option(min=0, metavar="SECONDS", help="Stop this far from its beginning.")] = None,
    every: Annotated[int, Option(min=1, metavar="N", help="Take only every Nth frame or still.")] = 1,
    steady: Annotated[bool, Option(help="In video, keep ids and damp jitter from frame to frame.")] = True,
    warn: Annotated[
        bool, Option("--warn", help="Check the route for obstructions, and warn. --boxes and --objects imply it.")
    ] = False,
    speed: Annotated[
        float | None,
        Option(min=0, max=600, metavar="KM/H", help="The vehicle's own. Default: from odometry, or else the video."),
    ] = None,
    braking: Annotated[
        float | None,
        Option(min=0.01, max=20, metavar="M/S²", help="The deceleration. Warns where the route is too short to stop."),
    ] = None,
    boxes: Annotated[
        Path | None, Option(help="A COCO results file, whose boxes are checked against each route.")
    ] = None,
    objects: Annotated[
        str | None,
        Option(
            metavar="[MODEL]",
            help=f"Find the boxes with a Hugging Face detector: a directory, or a name to download ({OBJECT_MODEL}).",
        ),
    ] = None,
    camera: Annotated[
        Path | None, Option(metavar="FILE", help="A ROS or OpenCV calibration, or a bag with one. Adds metres.")
    ] = None,
    gauge: options.OptionalGauge = None,
    half_width: Annotated[
        float, Option(min=0.1, max=100, metavar="METRES", help="Of the corridor that boxes may foul.")
    ] = HALF_WIDTH_M,
    field_of_view: options.FieldOfView = None,
    topic: options.Topic = None,
    settings: options.Settings = None,
    device: options.Device = "cpu",
    ray: Annotated[
        str | None, Option(metavar="[ADDRESS]", help="Use a Ray cluster; without an address, a local one.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Skip the inputs that the --json file has in full.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find tracks, switches and routes.

    With neither --json nor --draw, writes both under railpath-out/.
    """
    # The imports leave no garbage, and collections during them would add 10% to their time.
    gc.disable()
    from railpath.applications.batch import outputs
    from railpath.applications.batch.input_collection import collect_inputs
    from railpath.applications.batch.provenance import compute_option_digests
    from railpath.applications.batch.resume import RunConfig
    from railpath.applications.batch.views import ViewCheck
    from railpath.applications.batch.worker import BatchWorker
    from railpath.inference.detector import Detector
    from railpath.io.sources.timing import Excerpt
    from railpath.structures.scene import Scene

    if resume and records in (None, outputs.STANDARD_OUTPUT):
        raise UsageError("--resume needs the --json file of the earlier run")
    if boxes and objects:
        raise UsageError("give either --boxes or --objects")
    if camera and field_of_view:
        raise UsageError("give either --camera or --fov")
    warn = warn or bool(boxes or objects)
    if not warn and (speed is not None or braking):
        raise UsageError("--speed and --braking need --warn")
    if braking and not (camera or field_of_view):
        raise UsageError("--braking needs distances: give --camera or --fov")
    collection = collect_inputs(inputs, topic, Excerpt(start, math.inf if end is None else end, every), drawings)
    sources = collection.sources
    detector_arguments: dict[str, Any] = {
        "view": view,
        "model": model,
        "blades": blades,
        "camera": _load_camera(camera, topic, gauge, sources) if camera else None,
        "settings": options.parse_assignments(settings),
        "device": device,
    }
    detector = Detector(**dict(detector_arguments, device="cpu") if ray else detector_arguments)
    gc.freeze()
    gc.enable()
    for error in collection.errors:
        print_error(error)
    if not sources:
        raise Exit(1)

    worker = BatchWorker(detector_arguments, steady)
    box_file = _load_boxes(boxes, sources, detector.view) if boxes else None
    if warn:
        from railpath.applications.warning.objects import locate_object_model
        from railpath.applications.warning.pipeline import WarningPipeline

        if detector.view != "cab":
            raise UsageError("--warn and --objects need the cab view")
        lookout_arguments = {
            "gauge_m": gauge,
            "field_of_view_deg": field_of_view,
            "half_width_m": half_width,
            "braking_m_s2": braking,
        }
        object_model = locate_object_model(objects).resolve() if objects else None
        pipeline = WarningPipeline(
            lookout_arguments, box_file, object_model, device, None if speed is None else speed / 3.6
        )
        worker = replace(worker, create_checker=pipeline.create_checker)
        if objects and not ray:
            pipeline.load_object_detector()  # A model that cannot be loaded must fail before any output is modified.

    if records is None and drawings is None:
        drawings = choose_output_directory()
        records = str(drawings / "records.jsonl")
    record_file = None if records == outputs.STANDARD_OUTPUT else records
    protected_files = [Path(model), *detector.bundle.files.values(), *filter(None, [boxes, camera])]
    items = outputs.plan_outputs(sources, records, drawings, overwrite, protected_files, resume)
    if record_file:
        explicit_options = options.get_explicit_options(context, NEUTRAL_PARAMETERS + CHECKED_PARAMETERS)
        digests = compute_option_digests(explicit_options | {"--model": detector.bundle.compute_digest()})
        worker = replace(worker, option_digests=digests)
        if resume:
            config = RunConfig(detector.view, digests, has_camera=bool(camera), has_warning=bool(worker.create_checker))
            items = _prepare_resume(Path(record_file), config, items)

    if ray:
        from railpath.applications.batch.ray_runner import run_on_ray
    expected_counts = [source.estimate_frame_count() for source, _ in items]
    frame_count = 0
    error_count = len(collection.errors)
    view_check = ViewCheck(detector.view)
    with (
        outputs.open_record_writer(records, append=resume) as write_record,
        track_progress("Detecting", sum(expected_counts) if all(expected_counts) else None) as advance,
        closing(run_on_ray(worker, items, ray) if ray else worker.process_items(detector, items)) as results,
    ):
        for result in results:
            if isinstance(result, str):
                write_record(result)
                view_check.add_record(result)
                if box_file:
                    box_file.mark_checked(Scene.from_dict(json.loads(result)))
                advance()
                frame_count += 1
            else:
                print_error(result)
                error_count += 1

    if box_file:
        report_skipped(box_file.count_skipped())
    destinations = [f"{kind} in {path}" for kind, path in (("records", record_file), ("drawings", drawings)) if path]
    print_message("; ".join([f"{frame_count} frame{'s' * (frame_count != 1)}", *destinations]))
    report_skipped(collection.skipped)
    if other_view := view_check.suggest_view(sources):
        print_message(
            f"This does not look like the {detector.view} view, so the tracks may be false. Try --view {other_view}."
        )
    raise Exit(1 if error_count else 0)


def _load_camera(file: Path, topic: str | None, gauge_m: float | None, sources: list[FrameSource]) -> Camera:
    from railpath.io.formats.annotations import translate_read_errors
    from railpath.io.formats.cameras import read_camera

    camera = read_camera(file, topic, sources)
    if camera.mount:
        with translate_read_errors(file):
            camera.mount.validate_for_cab()
    return replace(camera, gauge_m=gauge_m or camera.gauge_m)


def _load_boxes(file: Path, sources: list[FrameSource], view: str) -> BoxFile:
    from railpath.io.formats.boxes import BoxFile

    stills = [source.path for source in sources if source.kind == "still"]
    if view != "cab" or 1 < len(sources) != len(stills):
        raise UsageError("--boxes needs the cab view, and either one video or only images")
    box_file = BoxFile(file)
    box_file.bind_inputs(stills)
    return box_file


def _prepare_resume(file: Path, config: RunConfig, items: list[BatchItem]) -> list[BatchItem]:
    from railpath.applications.batch.resume import RecordFile

    record_file = RecordFile(file, config)
    pending_items = record_file.prepare_resume(items)
    if record_file.unverified_count:
        print_message(
            f"Note: {record_file.unverified_count} records in {file} do not state their model, camera and options, "
            "so those could not be compared. They are kept."
        )
    return pending_items
