"""The result of an inspection, and the directory that it is saved as."""

import os
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from railpath.applications.inspection.findings import KIND_COLORS, Finding, build_layer
from railpath.io.gis.crs import parse_crs
from railpath.io.gis.features import write_layers
from railpath.io.pages.assets import PAGE_NAME, copy_static_files, write_data_script
from railpath.io.pages.output_directory import OutputDirectory

STATIC_DIRECTORY = Path(__file__).parent / "static"
STRIPS_NAME = "strips"
ASSETS_NAME = "inspect-files"
OVERVIEW_NAME = f"{ASSETS_NAME}/overview"
FINDINGS_NAMES = ("findings.gpkg", "findings.csv")


@dataclass
class Inspection:
    """What `inspect_tracks` returns.

    Example:
        inspection = railpath.inspect_tracks("yard.gpkg", "yard.tif")
        print(inspection.summary["inspected_km"], [finding.km for finding in inspection.findings])
        inspection.save("report")
    """

    crs: str
    """The default CRS of the saved findings."""
    findings: list[Finding] = field(default_factory=list)
    """Ordered by line, track and chainage."""
    measurements: dict[str, float | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    page_data: dict[str, Any] = field(default_factory=dict, repr=False)
    image_directory: TemporaryDirectory[str] = field(
        default_factory=lambda: TemporaryDirectory(prefix="railpath-inspect-"), repr=False
    )
    """Holds the strips and the overview until this object is deleted."""

    @property
    def summary(self) -> dict[str, Any]:
        """The lengths of track in km, the shifts in metres, and the number of findings of each kind."""
        counts = Counter(str(finding.kind) for finding in self.findings)
        return self.measurements | {kind: counts[kind] for kind in KIND_COLORS}

    def save(self, directory: str | os.PathLike[str], *, crs: str | None = None, overwrite: bool = False) -> Path:
        """Writes index.html, findings.gpkg, findings.csv, strips/ and inspect-files/, and returns the page's path.

        Args:
            directory: The output directory. Files that railpath did not write there, or that were modified, are kept.
            crs: Of the findings' coordinates. The default is the map's CRS, or the imagery's if that is WGS 84.
            overwrite: Whether an earlier report may be replaced.
        """
        output = open_output_directory(Path(directory), overwrite)
        with output.stage_files() as staging_directory:
            shutil.copytree(self.image_directory.name, staging_directory, dirs_exist_ok=True)
            assets = staging_directory / ASSETS_NAME
            copy_static_files(STATIC_DIRECTORY, staging_directory, assets)
            page_data = self.page_data | {"summary": self.summary, "warnings": self.warnings}
            write_data_script(assets / "inspection.js", "receiveInspection", page_data)
            layer = build_layer(self.findings)
            for name in FINDINGS_NAMES:
                write_layers(staging_directory / name, [layer], self.summary, parse_crs(crs) if crs else self.crs)
        return output.path / PAGE_NAME


def open_output_directory(directory: Path, overwrite: bool) -> OutputDirectory:
    """Raises UsageError if saving a report in `directory` would lose data."""
    output = OutputDirectory(directory, f"{ASSETS_NAME}/checksums.json")
    output.check_replaceable([PAGE_NAME, *FINDINGS_NAMES], overwrite)
    return output
