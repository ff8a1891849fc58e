"""A mutable scene: its layout, and the shapes added so far."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from railpath.randomness import Color, RandomGenerator, mix_colors, scale_color
from railpath.render.layout import SPINE, STEP_M, Layout
from railpath.render.shapes import WHITE_TEXTURE, Bar, Light, Quad, Strip, Vector
from railpath.render.textures import Textures
from railpath.structures.arrays import Array
from railpath.structures.scene import View

GROUND_M = -0.2
GREENS: list[Color] = [(0.25, 0.35, 0.14), (0.17, 0.25, 0.13), (0.38, 0.45, 0.18), (0.33, 0.36, 0.24)]
BROWNS: list[Color] = [(0.48, 0.38, 0.2), (0.33, 0.26, 0.18), (0.5, 0.44, 0.32), (0.45, 0.27, 0.14)]
SNOW: Color = (0.86, 0.88, 0.93)


@dataclass
class World:
    view: View
    rng: RandomGenerator
    textures: Textures
    layout: Layout
    light: Light
    season: str
    scenery_span_m: tuple[float, float]
    """The range of z that gets scenery."""
    strips: list[Strip] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    quads: list[Quad] = field(default_factory=list)
    roofs: list[tuple[float, float, float]] = field(default_factory=list)
    """The z of each roof's start and end, and the fraction of daylight beneath it."""
    groups: list[str] = field(default_factory=list)
    """The names of the groups that this scene belongs to."""

    @cached_property
    def line_samples(self) -> Array:
        """(line, station) → x, the arc length, and the sine and cosine of the heading."""
        z = self.layout.z_m
        tables = list[Array]()
        for index, line in enumerate(self.layout.lines):
            x = self.layout.compute_x_m(index)
            heading = np.arctan(np.gradient(x, STEP_M))
            arc_length_m = np.cumsum(STEP_M / np.cos(heading))
            # Align the arc lengths at the toe, so that sleepers are continuous under both tracks.
            parent, toe_m = (line.leaves, line.start_m) if line.leaves is not None else (line.joins, line.end_m)
            if parent is not None:
                arc_length_m = arc_length_m + np.interp(toe_m, z, tables[parent][:, 1] - arc_length_m)
            tables.append(np.column_stack([x, arc_length_m, np.sin(heading), np.cos(heading)]))
        return np.array(tables)

    @cached_property
    def _outer_offsets_m(self) -> dict[int, Array]:
        layout = self.layout
        offsets = [np.where(layout.compute_extent_mask(i), line.offset_m, 0) for i, line in enumerate(layout.lines)]
        return {-1: np.min(offsets, axis=0), 1: np.max(offsets, axis=0)}

    def find_station(self, z_m: float) -> int:
        return min(max(round((z_m - self.layout.z_m[0]) / STEP_M), 0), len(self.layout.z_m) - 1)

    def find_outer_offset_m(self, side: int, start_m: float, end_m: float | None = None) -> float:
        """Returns the distance from the spine to the outermost track on `side`, from `start_m` to `end_m`."""
        stop = self.find_station(start_m if end_m is None else end_m) + 1
        return float(abs(self._outer_offsets_m[side][self.find_station(start_m) : stop]).max())

    def compute_position(self, z_m: float, beside_m: float, height_m: float = GROUND_M, line: int = SPINE) -> Vector:
        station = self.find_station(z_m)
        x, _, sin, cos = self.line_samples[line, station].tolist()
        return x + (beside_m + (z_m - self.layout.z_m[station]) * sin) / cos, height_m, z_m

    def clip_to_line(self, strip: Strip, start_m: float = -math.inf, end_m: float = math.inf) -> Strip:
        """Returns `strip` from `start_m` to `end_m`, clipped to the extent of its line."""
        line = self.layout.lines[strip.line]
        return strip._replace(start_m=max(line.start_m, start_m), end_m=min(line.end_m, end_m))

    def sample_positions_m(self, step_m: float, span_m: tuple[float, float] | None = None) -> list[float]:
        """Returns z values `step_m` apart, with a random phase."""
        start_m, end_m = span_m or self.scenery_span_m
        return np.arange(start_m + self.rng.random() * step_m, end_m, step_m).tolist()

    def sample_position_m(self) -> float:
        """Returns a random z. For the cab view it is biased towards the camera, where features are large."""
        start_m, end_m = self.scenery_span_m
        return start_m + (end_m - start_m) * (
            self.rng.random() ** 2.5 * 0.6 if self.view == "cab" else self.rng.random()
        )

    def choose_texture(self, *kinds: str) -> int:
        return self.textures.choose_index(self.rng, *kinds)

    def sample_plant_color(self) -> Color:
        dry_probability = {"summer": 0.15, "autumn": 0.6, "winter": 0.85, "snow": 0.7}[self.season]
        color = self.rng.jitter_color(self.rng.choice(BROWNS if self.rng.bernoulli(dry_probability) else GREENS), 0.25)
        return mix_colors(color, SNOW, self.rng.random() ** 3) if self.season == "snow" else color

    def add_panel(self, start: Vector, end: Vector, up: Vector, color: Color, texture: int, tile_m: float = 0) -> None:
        """Adds a quad whose lower edge runs from `start` to `end`. With `tile_m`, its texture repeats at that size."""
        across = (end[0] - start[0], end[1] - start[1], end[2] - start[2])
        repeat = (math.hypot(*across) / tile_m, math.hypot(*up) / tile_m) if tile_m else (1.0, 1.0)
        self.quads.append(Quad(start, across, up, color, texture, repeat, (start[2] / tile_m if tile_m else 0, 0)))

    def add_sprite(
        self, base: Vector, width_m: float, height_m: float, color: Color, texture: int = WHITE_TEXTURE
    ) -> None:
        """Adds a vertical quad that faces along the line."""
        half_width_m = width_m / 2 * self.rng.sample_sign()
        self.quads.append(
            Quad(
                (base[0] - half_width_m, *base[1:]),
                (2 * half_width_m, 0, half_width_m),
                (0, height_m, 0),
                color,
                texture,
            )
        )

    def add_horizontal_quad(self, center: Vector, size_m: tuple[float, float], color: Color, texture: int) -> None:
        """Adds a horizontal quad with a random rotation."""
        angle = self.rng.uniform(0, 2 * math.pi)
        across = (size_m[0] * math.cos(angle), 0.0, size_m[0] * math.sin(angle))
        up = (-size_m[1] * math.sin(angle), 0.0, size_m[1] * math.cos(angle))
        x, y, z = center
        corner = (x - (across[0] + up[0]) / 2, y, z - (across[2] + up[2]) / 2)
        self.quads.append(Quad(corner, across, up, color, texture))

    def add_box(
        self,
        start: Vector,
        end: Vector,
        width_m: float,
        height_m: float,
        color: Color,
        wall_texture: int,
        tile_m: float = 0,
    ) -> None:
        """Adds a box whose floor's centerline runs from `start` to `end`."""
        length_m = math.hypot(end[0] - start[0], end[2] - start[2])
        dx = (end[2] - start[2]) / length_m * width_m / 2
        dz = (start[0] - end[0]) / length_m * width_m / 2
        sides = ((start, -1), (start, 1), (end, 1), (end, -1))
        corners = [(x + side * dx, y, z + side * dz) for (x, y, z), side in sides]
        for index, corner in enumerate(corners):
            wall_color = scale_color(color, self.rng.uniform(0.55, 1.1))
            self.add_panel(corner, corners[index - 1], (0, height_m, 0), wall_color, wall_texture, tile_m)
        first, last = ((x, y + height_m, z) for x, y, z in (corners[0], corners[3]))
        roof_color = color if height_m < 2 or self.rng.bernoulli(0.3) else self.rng.sample_color()
        self.add_panel(
            first,
            last,
            (2 * dx, 0, 2 * dz),
            roof_color,
            self.choose_texture("paving", "concrete"),
            self.rng.uniform(3, 12),
        )

    def add_ribbon(
        self,
        span_m: tuple[float, float],
        edges_m: tuple[tuple[float, float], tuple[float, float]],
        color: Color,
        texture: int = WHITE_TEXTURE,
        tile_m: float = 3.0,
        line: int = SPINE,
    ) -> None:
        """Adds a wall, slope or deck along `line`, between two `edges_m` given as (offset, height)."""
        (beside_m, height_m), (far_beside_m, far_height_m) = edges_m
        segment_count = max(1, math.ceil((span_m[1] - span_m[0]) / 7))
        step_m = (span_m[1] - span_m[0]) / segment_count
        for z in (span_m[0] + step_m * index for index in range(segment_count)):
            # Segments overlap by 6%, so that no background shows at their joints.
            start = self.compute_position(z, beside_m, height_m, line)
            end = self.compute_position(z + step_m * 1.06, beside_m, height_m, line)
            up = (
                self.compute_position(z, far_beside_m, far_height_m, line)[0] - start[0],
                far_height_m - height_m,
                0.0,
            )
            self.add_panel(start, end, up, color, texture, tile_m)
            if texture in self.textures.kinds["fence"]:
                self.quads[-1] = self.quads[-1]._replace(repeat=(self.quads[-1].repeat[0], 1.0))
