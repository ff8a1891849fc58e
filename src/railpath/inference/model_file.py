"""A model file is one ONNX network with railpath's metadata."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from railpath.errors import UsageError
from railpath.inference import backends
from railpath.inference.registry import MODEL_SPECS, Settings
from railpath.structures.scene import VIEWS, View

WEIGHTS_DIRECTORY = Path(__file__).resolve().parent.parent / "weights"
SURVEY_MODEL = "compact-survey"
"""The name of the default model's network for survey tiles."""
METADATA_KEY = "railpath"
_METADATA_ENTRY = re.compile(rb"\n\x08railpath\x12[\x80-\xff]*[\x00-\x7f](\{[ -~]*\})")
"""The protobuf encoding of the entry under `KEY`. A backend would parse the whole network to return it."""
MODEL_FILE_VERSION = 1
MAX_FILE_BYTES = 1 << 30
MAX_INPUT_PIXELS = 1 << 24


@dataclass(frozen=True)
class ModelMetadata:
    model: str
    """The key of the network's `ModelSpec`."""
    view: View
    input_pixels: int
    licence: str = "Apache-2.0"
    multiple: int = 32
    """The input's width and height must be multiples of this."""
    settings: Settings = field(default_factory=dict)
    version: int = MODEL_FILE_VERSION
    widths: dict[str, int] = field(default_factory=dict)
    """The channel counts of a pruned compact network that differ from the defaults. Only training reads them."""

    @property
    def role(self) -> str:
        """The role in a bundle that this network was trained for."""
        if self.settings.get("scale") == "survey":
            return "survey"
        return MODEL_SPECS[self.model].role or self.view

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def locate_model(model: str | Path, view: str | None) -> Path:
    """Returns the file of the shipped network named `model`, or else `model` as a path."""
    if model not in (*MODEL_SPECS, SURVEY_MODEL):
        return Path(model)
    return WEIGHTS_DIRECTORY / (f"compact-{view}.onnx" if model == "compact" else f"{model}.onnx")


def read_model(file: Path, view: str | None) -> tuple[bytes, ModelMetadata]:
    """Returns the content and metadata of `file`. If `view` is given, the network must be for that view."""
    if not file.is_file():
        raise UsageError(f"{file}: no such model; give compact, tpenet, dwpis, or a model that `railpath train` wrote")
    data = file.read_bytes() if file.stat().st_size < MAX_FILE_BYTES else b""
    metadata = _parse_metadata(data)
    if not metadata or (file.parent != WEIGHTS_DIRECTORY and not backends.is_readable(data)):
        raise UsageError(f"{file}: not a railpath model; give an ONNX file that `railpath train` wrote")
    if metadata.version != MODEL_FILE_VERSION or metadata.model not in MODEL_SPECS:
        raise UsageError(f"{file}: a {metadata.model} model of version {metadata.version} needs a newer railpath")
    if view not in (None, metadata.view):
        raise UsageError(f"{file}: the model is for the {metadata.view} view, not {view}")
    return data, metadata


def _parse_metadata(data: bytes) -> ModelMetadata | None:
    """Returns None if the entry is missing or invalid."""
    if not (entry := _METADATA_ENTRY.search(data, data.rfind(b"\n\x08railpath\x12"))):
        return None
    try:
        metadata = ModelMetadata(**json.JSONDecoder().raw_decode(entry[1].decode())[0])
        is_valid = metadata.view in VIEWS and 0 < metadata.input_pixels <= MAX_INPUT_PIXELS
    except ValueError, TypeError:
        return None
    return metadata if is_valid else None
