"""Synthetic segments for the tests of the graph builder."""

import numpy as np

from railpath.postprocessing.config import OVERHEAD
from railpath.postprocessing.gauge_metric import GaugeMetric
from railpath.postprocessing.graph_builder import build_graph
from railpath.structures.centerline import Centerline


def build_centerline(points, gauge_px=11.0, score=0.95):
    ones = np.ones(len(points))
    return Centerline(points, gauge_px * ones, score * ones, 0 * ones)


def build_segment(start, stop, **options):
    """A straight segment between two complex points."""
    return build_centerline(np.linspace(start, stop, round(abs(stop - start) / 2), dtype=complex), **options)


def build_horizontal_segment(start_x, stop_x, y=50, **options):
    """`y` is a number or a function of x."""
    x = np.arange(start_x, stop_x, 2.0)
    return build_centerline(x + 1j * (y(x) if callable(y) else y), **options)


def build_overhead_graph(*segments, config=OVERHEAD, size=(3000, 3000), searched_fraction=1.0):
    return build_graph(list(segments), GaugeMetric(size, searched_fraction=searched_fraction), config)
