"""The roles of a bundle, and the model architectures with their settings.

A model file stores its settings, and `--set NAME=VALUE` overrides them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from railpath.errors import UsageError
from railpath.structures.scene import View

Settings = dict[str, Any]


class Role(NamedTuple):
    view: View | None
    """None if the network serves both views."""
    is_shared: bool = False
    """True if the network works with any track network. A bundle that lacks it then gets the shipped one."""


ROLES = {
    "cab": Role("cab"),
    "overhead": Role("overhead"),
    "survey": Role("overhead"),
    "aligned": Role("overhead"),
    "blades": Role("cab", is_shared=True),
    "blade-search": Role("cab", is_shared=True),
    "obstructions": Role(None, is_shared=True),
}
"""A bundle's primary network, whose architecture selects the predictor, is the first in this order that it has."""


@dataclass(frozen=True)
class ModelSpec:
    view: View | None
    task: str
    """The import path of its `Task`, which imports PyTorch and so is loaded only for training."""
    predictors: dict[View, str] | None
    """The import path of its `Predictor` for each view. None for a network that finds no tracks by itself."""
    training_settings: dict[str, Any] = field(default_factory=dict)
    """Settings of the architecture or its training. A tuple lists the choices, with the default first."""
    decoding_settings: dict[str, Any] = field(default_factory=dict)
    """Settings that may also be overridden at inference."""
    role: str | None = None
    """Its key in `ROLES`, if that is not the name of its view."""
    allow_bfloat16: bool = False
    """Whether OpenVINO may compute in bfloat16. That is faster in large float networks, but varies by processor."""


MODEL_SPECS = {
    "compact": ModelSpec(
        None,
        "railpath.training.tasks.compact_task:CompactTask",
        {
            "cab": "railpath.inference.cab_predictor:CabPredictor",
            "overhead": "railpath.inference.overhead_predictor:OverheadPredictor",
        },
        decoding_settings={"scale": ("frame", "survey")},
    ),
    "compact-along": ModelSpec("overhead", "railpath.training.tasks.aligned_task:AlignedTask", None, role="aligned"),
    "blades": ModelSpec("cab", "railpath.training.tasks.blade_task:BladesTask", None, role="blades"),
    "blade-search": ModelSpec("cab", "railpath.training.tasks.blade_task:BladeSearchTask", None, role="blade-search"),
    "obstructions": ModelSpec(
        None,
        "railpath.training.tasks.obstruction_task:ObstructionTask",
        None,
        role="obstructions",
        allow_bfloat16=True,
    ),
    "tpenet": ModelSpec(
        "cab",
        "railpath.training.tasks.tpenet_task:TPENetTask",
        {"cab": "railpath.inference.tpenet_predictor:TPENetPredictor"},
        {"channels": (1, 3), "classes": (3, 19)},
        {"correction": (True, False), "degree": (6, 1, 2, 3, 4, 5)},
        allow_bfloat16=True,
    ),
    "dwpis": ModelSpec(
        "overhead",
        "railpath.training.tasks.dwpis_task:DWPISTask",
        {"overhead": "railpath.inference.dwpis_predictor:DWPISPredictor"},
        {
            "backbone": ("narrow", "elan", "resnet50", "resnet101", "inception_v3"),
            "pretrained": (False, True),
            "attention": (True, False),
            "branches": ("both", "instance", "skeleton"),
            "alpha": 36 / 0.9,
            "beta": 36.0,
            "epochs": 36.0,
            "weight": ("dynamic", "fixed"),
        },
        {"threshold": 1 - 1e-7},
        allow_bfloat16=True,
    ),
}


def resolve_settings(options: Mapping[str, Any], *layers: Mapping[str, Any]) -> Settings:
    """Returns the defaults of `options`, overridden by each of `layers` in order. Values may be strings."""
    settings = {name: choices[0] if isinstance(choices, tuple) else choices for name, choices in options.items()}
    for name, value in (item for layer in layers for item in layer.items()):
        if name not in options:
            raise UsageError(f"there is no setting {name!r} here; this model has {', '.join(options) or 'none'}")
        settings[name] = _parse_value(name, value, options[name])
    return settings


def _format_value(value: Any) -> str:
    text = str(value).lower()
    return {"true": "on", "false": "off"}.get(text, text)


def _parse_value(name: str, value: Any, choices: Any) -> Any:
    if isinstance(choices, tuple):
        by_text = {_format_value(choice): choice for choice in choices}
        if _format_value(value) not in by_text:
            raise UsageError(f"{name} is {value}, but must be one of {', '.join(by_text)}")
        return by_text[_format_value(value)]
    low, high = (0, 1) if name == "threshold" else (1e-6, 1e6)
    try:
        if low <= float(value) < high:
            return float(value)
    except TypeError, ValueError:
        pass
    raise UsageError(f"{name} is {value}, but must be a number from {low} to below {high:g}")
