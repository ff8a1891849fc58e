"""A model is a bundle: a directory whose `manifest.json` names one ONNX file for each role.

    {"version": 1, "networks": {"cab": "model.onnx", "blades": "blades.onnx"}}

An ONNX file that its directory's manifest names stands for that bundle. Any other ONNX file is a bundle of one.
"""

import hashlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from railpath.errors import UsageError
from railpath.inference import backends
from railpath.inference.model_file import WEIGHTS_DIRECTORY, ModelMetadata, locate_model, read_model
from railpath.inference.registry import MODEL_SPECS, ROLES
from railpath.io.files import write_atomically
from railpath.structures.scene import VIEWS, View

MANIFEST_NAME = "manifest.json"
MANIFEST_VERSION = 1
DEFAULT_MODEL = "compact"


@dataclass(frozen=True)
class ModelBundle:
    """The network files of one model. Create it with `load_bundle`."""

    view: View
    files: dict[str, Path] = field(hash=False)
    """Absolute paths by role, for every view that the manifest covers."""

    @property
    def roles(self) -> list[str]:
        """The roles that serve `view`, in the order of `ROLES`."""
        return [role for role in ROLES if role in self.files and ROLES[role].view in (None, self.view)]

    def read_network(self, role: str) -> tuple[bytes, ModelMetadata]:
        """Returns the content and metadata of the file for `role`. Raises UsageError if it was trained for another."""
        data, metadata = read_model(self.files[role], None)
        if metadata.role != role:
            raise UsageError(f"{self.files[role]}: is a network for the role {metadata.role}, not {role}")
        return data, metadata

    def create_backend(
        self, role: str, engine: backends.EngineName | None = None, device: str = "cpu", threads: int | None = None
    ) -> backends.Backend:
        """Loads the network for `role`. Only shipped files use the compile cache, so it holds no private weights."""
        data, metadata = self.read_network(role)
        is_shipped = self.files[role].parent == WEIGHTS_DIRECTORY
        return backends.create_backend(
            data, engine, device, threads, cached=is_shipped, allow_bfloat16=MODEL_SPECS[metadata.model].allow_bfloat16
        )

    def compute_digest(self) -> str:
        """Returns a SHA-256 of the content of the networks for `view`. It does not depend on their paths."""
        digest = hashlib.sha256()
        for role in self.roles:
            digest.update(hashlib.sha256(self.files[role].read_bytes()).digest())
        return digest.hexdigest()


def load_bundle(
    model: str | Path = DEFAULT_MODEL, view: View | None = None, blades: str | Path = "blades"
) -> ModelBundle:
    """Resolves a model to its files. A shared role that the model lacks gets the shipped network.

    Args:
        model: The name of a shipped model, a bundle's directory or manifest, or an ONNX file.
        view: Required only if `model` serves both views.
        blades: "blades" for the bundle's own blade classifier, or a file or bundle whose classifier replaces it.

    Example:
        >>> load_bundle("runs/mine/model.onnx").files["blades"]
    """
    if view not in (None, *VIEWS):
        raise UsageError(f"the view is {view!r}, but must be cab or overhead")
    files, views = _resolve_files(model)
    if view and view not in views:
        raise UsageError(f"{model}: the model is for the {views[0]} view, not {view}")
    if not view and len(views) > 1:
        raise UsageError("choose a view: cab (from a train, looking along the track) or overhead (from a drone)")
    shared = {role: file for role, file in _read_manifest(WEIGHTS_DIRECTORY).items() if ROLES[role].is_shared}
    if blades != "blades":
        if not (blades_file := _resolve_files(blades)[0].get("blades")):
            raise UsageError(f"{blades}: has no blade classifier; give a model that `train --model blades` wrote")
        files["blades"] = blades_file
    return ModelBundle(view or views[0], shared | files)


def write_bundle(base: ModelBundle, network_file: Path) -> None:
    """Makes the directory of `network_file` a bundle: `base`, with that file in the role that its metadata states.

    The other networks of the same view are copied there as ROLE.onnx. A network for both views keeps all roles.

    Example:
        >>> write_bundle(load_bundle("compact", "cab"), Path("runs/mine/model.onnx"))
    """
    replaced_role = read_model(network_file, None)[1].role
    directory = network_file.parent
    names = {replaced_role: network_file.name}
    for role in base.roles if ROLES[replaced_role].view else base.files:
        if role != replaced_role:
            names[role] = f"{role}.onnx"
            with write_atomically(directory / names[role]) as temporary_path:
                shutil.copyfile(base.files[role], temporary_path)
    with write_atomically(directory / MANIFEST_NAME) as temporary_path:
        temporary_path.write_text(json.dumps({"version": MANIFEST_VERSION, "networks": names}, indent=2) + "\n")


def _resolve_files(model: str | Path) -> tuple[dict[str, Path], list[View]]:
    """Returns the files of `model` by role, and the views that it serves."""
    path = (WEIGHTS_DIRECTORY if model == DEFAULT_MODEL else locate_model(model, None)).resolve()
    if path.is_dir() or path.name == MANIFEST_NAME:
        files = _read_manifest(path if path.is_dir() else path.parent)
        return files, _list_views(list(files))
    role = read_model(path, None)[1].role
    # The directory of a single file may hold another program's manifest.json, which does not name the file.
    manifest = path.with_name(MANIFEST_NAME)
    is_member = manifest.is_file() and json.dumps(path.name).encode() in manifest.read_bytes()
    files = _read_manifest(path.parent) if is_member else {role: path}
    return files, _list_views([role] if ROLES[role].view else list(files))


def _list_views(roles: list[str]) -> list[View]:
    return [view for view in VIEWS if any(ROLES[role].view == view for role in roles)] or list(VIEWS)


def _read_manifest(directory: Path) -> dict[str, Path]:
    file = directory / MANIFEST_NAME
    try:
        manifest = json.loads(file.read_bytes())
        is_supported = manifest["version"] == MANIFEST_VERSION and manifest["networks"].keys() <= ROLES.keys()
        files = {role: directory / name for role, name in manifest["networks"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{file}: not a model manifest ({error})") from None
    if not is_supported:
        raise UsageError(f"{file}: its version or roles need a newer railpath; the roles here are {', '.join(ROLES)}")
    if not files:
        raise UsageError(f"{file}: names no network")
    for role, network_file in files.items():
        if network_file.parent != directory or not network_file.is_file():
            raise UsageError(f"{file}: the {role} network, {network_file}, is not a file in its directory")
    return files
