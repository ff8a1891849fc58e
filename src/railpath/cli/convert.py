from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from railpath.cli.options import Classes, OptionalView, Overwrite, parse_assignments
from railpath.cli.terminal import print_message, report_skipped


def convert(
    source: Annotated[
        Path, Argument(help="A label or results file, or a directory of them. Its format is recognised.")
    ],
    target: Annotated[
        Path,
        Argument(
            help="FILE.jsonl (records), FILE.xml (CVAT), FILE.mcap (ROS 2 bag), a directory (labelme), or FILE.json."
        ),
    ],
    view: OptionalView = None,
    to: Annotated[str | None, Option(metavar="FORMAT", help="For FILE.json: coco, openlabel or railbench.")] = None,
    classes: Classes = None,
    overwrite: Overwrite = False,
) -> None:
    """Convert labels or results to another format.

    Reads records, labelme, CVAT XML, COCO, YOLO segmentation, mask images, OpenLABEL, RailSem19, TEP-Net,
    Labels4Rails and RAIL-BENCH.
    """
    from railpath.labels.reading import read_labels
    from railpath.labels.writing import get_cvat_label_path, get_image_directory, infer_format, write_labels

    format_name = infer_format(target, to)
    labels = read_labels(source, view, parse_assignments(classes))
    skipped = write_labels(labels.scenes, target, format_name, overwrite, labels.files)
    report_skipped(labels.skipped + skipped)
    track_count = sum(len(scene.tracks) for scene in labels.scenes)
    path_count = sum(len(scene.paths) for scene in labels.scenes)
    print_message(f"Wrote {len(labels.scenes)} frames with {track_count} tracks and {path_count} routes to {target}")
    if format_name == "cvat":
        print_message(f"In CVAT, create a task of the images in {get_image_directory(target, format_name)}.")
        print_message(f"Paste {get_cvat_label_path(target)} under Labels, Raw. Then upload {target} as CVAT 1.1.")
