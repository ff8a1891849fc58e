import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from railpath.cli.options import Blades, Classes, Model, OptionalView, Overwrite, Settings, parse_assignments
from railpath.cli.terminal import print_message, report_skipped, track_progress
from railpath.errors import InputError
from railpath.io.files import check_outputs, choose_output_directory, write_atomically

if TYPE_CHECKING:
    from railpath.structures.scene import Scene

GROUPS_PER_TABLE = 5
SHAPE_TOLERANCE = 0.02
"""Labels hold for a resized image, but not for one that was turned or cropped."""


def evaluate(
    labels: Annotated[Path, Argument(help="A label file or directory, in any format that `convert` reads.")],
    view: OptionalView = None,
    model: Model = "compact",
    blades: Blades = "blades",
    results: Annotated[Path | None, Option(help="Score these records from `detect`, and run no model.")] = None,
    json_file: Annotated[Path | None, Option("--json", help="Where to write every figure.")] = None,
    report: Annotated[Path | None, Option(help="Where to write the HTML report.")] = None,
    classes: Classes = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a model or its results with the papers' metrics.

    Prints a table. With neither --json nor --report, writes both under railpath-out/.
    """
    from railpath.evaluation import evaluation
    from railpath.evaluation.report import build_table_rows, render_report
    from railpath.labels.reading import read_labels

    target = read_labels(labels, view, parse_assignments(classes))
    report_skipped(target.skipped)
    check_outputs(filter(None, (json_file, report)), overwrite, [*target.files, Path(results or model), Path(blades)])
    if len({scene.view for scene in target.scenes}) > 1:
        raise InputError(f"{labels}: holds labels of both views; score one at a time")
    if results:
        evaluation_result = evaluation.evaluate_scenes(target.scenes, _read_results(target.scenes, results))
    else:
        predictions = _predict_scenes(target.scenes, model, blades, settings)
        evaluation_result = evaluation.evaluate_scenes(
            [target.scenes[index] for index in predictions], list(predictions.values())
        )
    heading, *rows = build_table_rows(evaluation_result.groups)
    for first in range(1, len(heading), GROUPS_PER_TABLE):
        _print_table([[row[0], *row[first : first + GROUPS_PER_TABLE]] for row in (heading, *rows)])
    _print_table([["whole set", ""], *build_table_rows({"all": evaluation_result.whole_set})[1:]])
    print_message(evaluation_result.method)
    if not (json_file or report):
        directory = choose_output_directory("scores.json")
        json_file = directory / "scores.json"
        report = directory / "report.html"
    title = f"{Path(results or model).name} on {labels.name}"
    for file, format_content in (
        (json_file, lambda: json.dumps(evaluation_result.to_dict(), indent=1)),
        (report, lambda: render_report(evaluation_result, title)),
    ):
        if file:
            with write_atomically(file) as temporary_path:
                temporary_path.write_text(format_content(), encoding="utf-8", errors="replace")
            print_message(f"Wrote {file}")


def _predict_scenes(targets: list[Scene], model: str, blades: str, settings: list[str] | None) -> dict[int, Scene]:
    """By the label's index. An image that is missing, unreadable or not the labelled one is named and left out."""
    from railpath.inference.detector import Detector
    from railpath.labels.stills import iterate_images

    detector = Detector(targets[0].view, model, settings=parse_assignments(settings), blades=blades)
    predictions = {}
    errors: list[InputError] = []
    with track_progress("Detecting", len(targets)) as advance:
        for index, image in iterate_images(targets, errors.append):
            target = targets[index]
            height, width = image.shape[:2]
            if abs(width * target.height / (height * target.width) - 1) > SHAPE_TOLERANCE:
                sizes = f"is {width}×{height}, but its labels are for {target.width}×{target.height}"
                errors.append(InputError(f"{target.source}: {sizes}"))
            else:
                predictions[index] = detector(image)
            advance()
    if not predictions:
        raise errors[0]
    report_skipped(Counter(map(str, errors)))
    return dict(sorted(predictions.items()))


def _read_results(targets: list[Scene], results: Path) -> list[Scene]:
    from railpath.evaluation.evaluation import match_results
    from railpath.labels.reading import read_labels

    matches = match_results(targets, read_labels(results, targets[0].view).scenes)
    if not any(matches):
        raise InputError(f"{results}: names none of the labelled images")
    if missing := matches.count(None):
        print_message(f"{missing} labelled frames have no result, and count as nothing found")
    return [
        match or replace(target, tracks=[], paths=[], switches=[], junctions=[])
        for target, match in zip(targets, matches)
    ]


def _print_table(rows: list[list[str]]) -> None:
    rows = [["".join(filter(str.isprintable, cell)) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    for name, *cells in rows:
        print("  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=False)]))
    print()
