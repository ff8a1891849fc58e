"""The mapping pipeline: inputs → imagery → windows → graph."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import shapely

from railpath.applications.mapping.resume_cache import ResumeCache, compute_digest
from railpath.applications.mapping.track_map import File, TrackMap
from railpath.cluster import FailedTask, run_in_order
from railpath.concurrency import prefetch_items
from railpath.errors import InputError, UsageError
from railpath.geometry.camera import validate_gauge
from railpath.geometry.polylines import STANDARD_GAUGE_M
from railpath.geospatial.flight.mosaic import Mosaic
from railpath.geospatial.imagery import CELL_PX, GAUGE_PX, Grid, Imagery, compute_rail_spacing_m
from railpath.geospatial.reference_graph import build_reference_sites
from railpath.geospatial.site import Site, build_site
from railpath.geospatial.survey_inputs import collect_survey_inputs, open_imagery
from railpath.geospatial.track_lines import check_has_tracks
from railpath.geospatial.windows import WINDOW_PX, MapWindow, WindowResult, build_window_grid, detect_in_window
from railpath.inference.detector import Detector
from railpath.io.gis.reference import merge_references, read_reference

Task = tuple[int, MapWindow]
"""The index of a region's imagery, and a window of it."""
Progress = Callable[[str, int | None, int], AbstractContextManager[Callable[[], None]]]
"""Takes a stage's title, its step count and the number of finished steps. Yields a callback for each further step."""


@contextmanager
def _ignore_progress(title: str, total: int | None, done: int) -> Iterator[Callable[[], None]]:
    yield lambda: None


def map_tracks(
    inputs: File | Iterable[File],
    *,
    gauge_m: float = STANDARD_GAUGE_M,
    crs: str | None = None,
    layer: str | None = None,
    model: str | Path = "compact",
    device: str = "cpu",
    ray: str | None = None,
    journal: File | None = None,
    window_px: int = WINDOW_PX,
    progress: Progress = _ignore_progress,
) -> TrackMap:
    """Maps the tracks in orthophotos, or in a drone's videos and stills.

    Args:
        inputs: Files and directories. A map, a register or an OpenStreetMap extract is read without detection.
        gauge_m: The track gauge, which sets the scale at which the imagery is read.
        crs: The CRS of input files that have none or whose CRS has no datum, such as "EPSG:25832".
        layer: The layer of a network file that holds the tracks, if that is ambiguous.
        model: "compact", or an overhead model of that architecture that `railpath train` wrote.
        device: "cpu" or "cuda".
        ray: "local" or a Ray cluster's address, to distribute the windows of orthophotos.
        journal: A file that caches finished windows. A call with the same file resumes from it.
        window_px: The side of a window, a multiple of 8. Smaller ones take less memory and more time.
        progress: Called as `with progress(title, total, done) as advance`, and then `advance()` after each step.

    Example:
        railpath.map_tracks("yard.tif").save("yard.geojson")
    """
    validate_gauge(gauge_m)
    if window_px <= 0 or window_px % CELL_PX:
        raise UsageError(f"window_px is {window_px}, but it must be a positive multiple of {CELL_PX}")
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    files = collect_survey_inputs(list(map(Path, sources)), crs)
    if files.networks:
        reference = merge_references([read_reference(file, layer, crs) for file in files.networks])
        check_has_tracks(reference)
        return TrackMap(build_reference_sites(reference), source=reference)
    # A flight's frames are copied only to this machine, and its windows are few.
    mapper = _WindowMapper(gauge_m, model, device, ray if files.tiles else None, window_px, progress)
    with TemporaryDirectory(prefix="railpath-") as temporary_directory:
        frame_progress = _ignore_progress if files.tiles else progress
        with frame_progress("Reading frames", None if files.videos else len(files.stills), 0) as advance:
            regions, warnings = open_imagery(files, gauge_m, mapper.detector, Path(temporary_directory), advance)
        sites = mapper.build_sites(regions, ResumeCache(Path(journal) if journal and files.tiles else None))
        for region, site in zip(regions, sites):
            if isinstance(region, Mosaic):
                region.check_scale(site.graph)
    return TrackMap(sites, files.left_out, warnings, imagery_crs=files.tiles[0].crs if files.tiles else None)


@dataclass
class _WindowMapper:
    gauge_m: float
    model: str | Path
    device: str
    ray: str | None
    window_px: int
    progress: Progress

    def __post_init__(self) -> None:
        self.detector = Detector("overhead", self.model, device="cpu" if self.ray else self.device)
        if self.detector.metadata.model != "compact":
            raise UsageError(f"{self.model}: is a {self.detector.metadata.model} model, but maps need a compact one")

    def build_sites(self, regions: Sequence[Imagery], cache: ResumeCache) -> list[Site]:
        metres_per_px = compute_rail_spacing_m(self.gauge_m) / GAUGE_PX
        footprints = [shapely.GeometryCollection(list(region.outlines.geometries)) for region in regions]
        grids = [Grid.from_area(footprint, metres_per_px) for footprint in footprints]
        settings = (version("railpath"), self.gauge_m, self.detector.bundle.compute_digest())
        digests = [compute_digest(settings, region.version) for region in regions]
        results = {
            (index, window): cache.pop_result(digests[index], window)
            for index, region in enumerate(regions)
            for window in build_window_grid(region, grids[index], self.window_px)
        }
        tasks = [task for task, result in results.items() if not result]
        with (
            self.progress("Mapping windows", len(results), len(results) - len(tasks)) as advance,
            closing(self._run_tasks(regions, tasks)) as new_results,
        ):
            for task, new_result in zip(tasks, new_results):
                if isinstance(new_result, FailedTask):
                    raise InputError(f"a worker failed ({new_result.cause})")
                cache.store_result(digests[task[0]], new_result)
                results[task] = new_result
                advance()
        results_by_region: list[list[WindowResult]] = [[] for _ in regions]
        for (index, _), result in results.items():
            results_by_region[index] += filter(None, [result])
        return list(map(build_site, regions, grids, results_by_region, strict=True))

    def _run_tasks(self, regions: Sequence[Imagery], tasks: list[Task]) -> Generator[WindowResult | FailedTask]:
        if self.ray and tasks:
            create_detector = partial(Detector, "overhead", self.model, device=self.device, threads=1)
            yield from run_in_order(create_detector, partial(_run_task, regions), tasks, self.ray, self.device)
            return
        images = ((window, regions[index].read(window.with_margin)) for index, window in tasks)
        for window, (image, valid) in prefetch_items(images):
            yield detect_in_window(self.detector, window, image, valid)


def _run_task(regions: Sequence[Imagery], detector: Detector, task: Task) -> Iterator[WindowResult]:
    index, window = task
    yield detect_in_window(detector, window, *regions[index].read(window.with_margin))
