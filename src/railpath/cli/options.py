"""Options that several commands share."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

from railpath.defaults import OBJECT_MODEL
from railpath.errors import UsageError


def _validate_gauge(gauge_m: float | None) -> float | None:
    if gauge_m is not None:
        from railpath.geometry.camera import validate_gauge

        validate_gauge(gauge_m, "--gauge")
    return gauge_m


VIEW_HELP = "cab: from a train, looking along the track. overhead: from a drone."
RequiredView = Annotated[Literal["cab", "overhead"], Option(help=VIEW_HELP)]
OptionalView = Annotated[Literal["cab", "overhead"] | None, Option(help=VIEW_HELP)]
Model = Annotated[
    str, Option(metavar="NAME|FILE", help="compact, tpenet, dwpis, or an ONNX file that `railpath train` wrote.")
]
Blades = Annotated[
    str, Option(metavar="FILE", help="From the cab, read switches with a file from `train --model blades`.")
]
Device = Annotated[Literal["cpu", "cuda"], Option(help="cuda needs onnxruntime-gpu.")]
Topic = Annotated[str | None, Option(help="Which image topic of a bag that has several.")]
Gauge = Annotated[
    float, Option(callback=_validate_gauge, metavar="METRES", help="The track gauge, which sets the scale.")
]
OptionalGauge = Annotated[
    float | None,
    Option(
        "--gauge",
        callback=_validate_gauge,
        metavar="METRES",
        help="The track gauge; by default the camera's, or 1.435.",
    ),
]
FieldOfView = Annotated[
    float | None, Option("--fov", min=3.2, max=179, metavar="DEGREES", help="The camera's horizontal field of view.")
]
Records = Annotated[
    str | None, Option("--json", metavar="FILE|-", help="Write one JSON record a frame; - is standard output.")
]
Drawings = Annotated[
    Path | None, Option("--draw", metavar="FILE|DIRECTORY", help="Write the input with the results drawn on.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results. An input is never replaced.")]
Classes = Annotated[
    list[str] | None,
    Option(
        "--class",
        metavar="NAME=ROLE",
        help="What a label class marks: rail, track (the area between rails), route or ignore. Repeatable.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A model's option, such as correction=off for tpenet. Repeatable."),
]


def get_explicit_options(context: Context, excluded: Collection[str]) -> dict[str, Any]:
    """Returns the value of each option that differs from its default, by flag. `excluded` holds parameter names."""
    values = {option: context.params[option.name] for option in context.command.params if option.name not in excluded}
    return {option.opts[0]: value for option, value in values.items() if value not in (option.default, (), [])}


def parse_assignments(pairs: list[str] | None) -> dict[str, Any]:
    if invalid_pairs := [pair for pair in pairs or [] if "=" not in pair]:
        raise UsageError(f"{invalid_pairs[0]} needs a value, as in {invalid_pairs[0]}=...")
    return {name: value for name, _, value in (pair.rpartition("=") for pair in pairs or [])}


def fill_optional_values(arguments: list[str]) -> list[str]:
    """Inserts the default value after a bare --ray or --objects, since Typer has no optional values."""
    completed = list(arguments)
    for index, (argument, next_argument) in enumerate(zip(arguments, [*arguments[1:], ""])):
        if argument == "--ray" and not re.fullmatch(r"auto|local|ray://.+|[\w.-]+:\d+", next_argument):
            completed[index] = "--ray=local"
        if argument == "--objects" and not _is_model(next_argument):
            completed[index] = f"--objects={OBJECT_MODEL}"
    return completed


def _is_model(argument: str) -> bool:
    """Returns True if `argument` is a model's directory or name, and not an input or the next option."""
    if os.path.lexists(argument):
        return Path(argument, "config.json").exists()
    is_input = re.search(r"://|^camera:|^/dev/|[*?]|\.[a-zA-Z]\w{1,3}$", argument)
    return bool(argument) and not argument.startswith("-") and not is_input
