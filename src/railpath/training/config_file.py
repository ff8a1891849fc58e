"""Reads the TOML file of `train --config`. Its keys are the command's options, and `[[render]]` tables."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from railpath.errors import UsageError
from railpath.structures.arrays import Size


@dataclass(frozen=True)
class RenderSpec:
    """One set of rendered scenes. The fields are the options of `railpath render`."""

    count: int
    seed: int
    only: str | None = None
    size: Size | None = None
    materials: Path | None = None

    @property
    def name(self) -> str:
        """Differs between specs whose scenes differ, unless only their materials do."""
        return "-".join(map(str, [self.only or "any", self.seed, *(self.size or ())]))


def read_options(file: Path, is_repeatable: Mapping[str, bool]) -> dict[str, str | list[str]]:
    """Returns the values in `file` as the command line would give them. `is_repeatable` has every option's name."""
    table = _read_toml(file)
    table.pop("render", None)
    _check_keys(table, is_repeatable, file)
    options: dict[str, str | list[str]] = {}
    for name, value in table.items():
        if isinstance(value, dict | list) != is_repeatable[name]:
            raise UsageError(
                f"{file}: {name} must be {'an array or table' if is_repeatable[name] else 'a single value'}"
            )
        if isinstance(value, dict):
            options[name] = [f"{key}={item}" for key, item in value.items()]
        else:
            options[name] = list(map(str, value)) if isinstance(value, list) else str(value)
    return options


def read_render_specs(file: Path) -> list[RenderSpec]:
    tables = _read_toml(file).get("render", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"{file}: render must be an array of tables, written as [[render]]")
    specs = [_parse_render_spec(table, file) for table in tables]
    if len({spec.name for spec in specs}) < len(specs):
        raise UsageError(f"{file}: two [[render]] tables have the same seed, group and size")
    return specs


def scale_counts(specs: list[RenderSpec], total_count: int) -> list[RenderSpec]:
    """Returns `specs` with counts that sum to about `total_count`. Unless that is 0, each keeps at least one scene."""
    scale = total_count / max(sum(spec.count for spec in specs), 1)
    return [replace(spec, count=max(round(spec.count * scale), 1)) for spec in specs if total_count]


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{file}: not a TOML file ({error})") from None


def _check_keys(table: dict[str, Any], known_keys: Collection[str], file: Path) -> None:
    if unknown_keys := table.keys() - set(known_keys):
        raise UsageError(f"{file}: unknown key {min(unknown_keys)!r}; the keys are {', '.join(known_keys)}")


def _parse_render_spec(table: dict[str, Any], file: Path) -> RenderSpec:
    _check_keys(table, [field.name for field in fields(RenderSpec)], file)
    match {"only": "", "size": [], "materials": ""} | table:
        case {
            "count": int(count),
            "seed": int(seed),
            "only": str(only),
            "size": [] | [int(), int()] as size,
            "materials": str(materials),
        } if count > 0 and seed >= 0 and all(32 <= side <= 8192 for side in size):
            return RenderSpec(count, seed, only or None, tuple(size) or None, Path(materials) if materials else None)
    raise UsageError(
        f"{file}: [[render]] has {table}, but needs the integers count > 0 and seed >= 0, "
        "and may have the strings only and materials, and size = [width, height] from 32 to 8192"
    )
