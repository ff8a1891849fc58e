"""Stills and rides, each with its labels."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, count, starmap
from pathlib import Path

from railpath.errors import UsageError
from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.geometry.resizing import resize_image
from railpath.io.sources.images import read_image
from railpath.randomness import RandomGenerator
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.obstacle_labels import label_obstacles
from railpath.render.rasterizer import Rasterizer
from railpath.render.stage import CAB_SIGHT_M, Stage, build_stage
from railpath.render.survey.site_builder import KINDS
from railpath.render.survey.survey_renderer import SurveyRenderer, mark_seen
from railpath.render.textures import Textures, list_photographs
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array, Image, Size
from railpath.structures.scene import Scene, Track, View

RIDE_RATE = 25
MAX_ATTEMPTS = 500
"""How many scenes in a row may fail to belong to the requested group."""
DEFAULT_SIZES: dict[View, Size] = {"cab": (800, 448), "overhead": (640, 448)}
SPEEDS_M_S: dict[View, float] = {"cab": 12.0, "overhead": 4.0}


def _do_tracks_meet(track: Track, other: Track) -> bool:
    distances_px = compute_norms(project_onto_polyline(other.center, track.center, beyond=False) - track.center)
    return bool((distances_px < compute_norms(track.right - track.left)).any())


class Renderer:
    """The same view, size, seed and materials always give the same images."""

    def __init__(self, view: View, size: Size, seed: int = 0, materials: Path | None = None) -> None:
        self.view = view
        self.size = size
        self.seed = seed
        self.materials = materials
        self.photographs = list_photographs(materials) if materials else []

    @cached_property
    def textures(self) -> Textures:
        return Textures(self.materials, self.seed)

    def generate_stills(self, group: str | None = None) -> Iterator[tuple[Image, Scene]]:
        """Scenes without end; with `group`, only those that belong to it."""
        if self.view == "overhead" and group in ("survey", *KINDS):
            survey_renderer = SurveyRenderer(self.size, Textures(None, self.seed), self.photographs)
            yield from (
                survey_renderer.render_still(f"{self.seed} {index}", group if group in KINDS else None)
                for index in count()
            )
        failed_attempts = 0
        for index in count():
            still = self._render_still(index, group)
            failed_attempts = 0 if still else failed_attempts + 1
            if failed_attempts > MAX_ATTEMPTS:
                raise UsageError(f"no {self.view} scene is in the group {group!r}")
            yield from [still] if still else []

    def _render_still(self, index: int, group: str | None) -> tuple[Image, Scene] | None:
        rng = RandomGenerator(f"photograph {self.seed} {index}")
        if self.textures.photographs and rng.bernoulli(0.04) and group in (None, "no-rails"):
            return self._crop_photograph(rng), Scene(self.view, *self.size, extra={"groups": ["no-rails"]})
        stage = build_stage(self.view, f"{self.view} {self.seed} {index}", self.textures, self.size, group=group)
        # Labels alone are quick, and rule out most scenes before they are painted.
        if group and group not in self._build_labels(stage, stage.create_camera(0, self.size)).extra["groups"]:
            return None
        image, scene = self._render_frame(stage, Rasterizer(stage.world), 0.0)
        return (image, scene) if group in (None, *scene.extra["groups"]) else None

    def generate_ride(self, frame_count: int, speed_m_s: float | None = None) -> Iterator[tuple[Image, Scene]]:
        """Yields the frames of one ride at RIDE_RATE. A cab ride's labels have its `speed_m_s` and its camera."""
        speed_m_s = SPEEDS_M_S[self.view] if speed_m_s is None else speed_m_s
        step_m = speed_m_s / RIDE_RATE
        ride_m = max(frame_count * step_m, 0.1)
        stage = build_stage(self.view, f"{self.view} {self.seed} ride", self.textures, self.size, ride_m)
        # An exposure lasts one frame at most.
        stage.world.light = stage.world.light._replace(motion_blur_m=min(stage.world.light.motion_blur_m, step_m))
        rasterizer = Rasterizer(stage.world)
        for index in range(frame_count):
            image, scene = self._render_frame(stage, rasterizer, index * step_m)
            scene.frame = index
            scene.time = index / RIDE_RATE
            if self.view == "cab":
                scene.speed_m_s = speed_m_s
                scene.camera = stage.build_calibration(self.size)
            yield image, scene

    def _crop_photograph(self, rng: RandomGenerator) -> Image:
        """A part of one of the materials, which shows real things that are not rails."""
        image = read_image(rng.choice(self.textures.photographs))
        max_scale = min(image.shape[1] / self.size[0], image.shape[0] / self.size[1])
        fraction = max_scale * rng.log_uniform(0.3, 1)
        width, height = (max(int(side * fraction), 1) for side in self.size)
        x = rng.randint(0, image.shape[1] - width)
        y = rng.randint(0, image.shape[0] - height)
        return resize_image(image[y : y + height, x : x + width], self.size)

    def _render_frame(self, stage: Stage, rasterizer: Rasterizer, z_m: float) -> tuple[Image, Scene]:
        camera = stage.create_camera(z_m, self.size)
        image, hidden = rasterizer.render_image(camera)
        scene = self._build_labels(stage, camera, hidden)
        if scene.paths:
            scene.obstacles = label_obstacles(stage, rasterizer, camera, scene)
        return image, scene

    def _build_labels(self, stage: Stage, camera: WorldCamera, hidden: Array | None = None) -> Scene:
        world = stage.world
        sight_m = min(CAB_SIGHT_M, 2.5 * world.light.visibility_m)
        scene = GroundTruthBuilder(world.layout, camera, hidden, sight_m).build_scene(self.view, stage.route)
        if self.view == "overhead" and hidden is not None:
            scene.tracks = [mark_seen(track, hidden) for track in scene.tracks]
        layout_groups = {
            "facing-switch": bool(scene.switches),
            "junction": self.view == "overhead" and any(starmap(_do_tracks_meet, combinations(scene.tracks, 2))),
            "several-tracks": len(scene.tracks) > 1,
            "one-to-five-tracks": 1 <= len(scene.tracks) <= 5,
        }
        scene.extra["groups"] = sorted({*world.groups, *(name for name, holds in layout_groups.items() if holds)})
        return scene
