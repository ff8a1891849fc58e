"""Fits curves to noisy points."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from railpath.structures.arrays import Array

ROBUST_ITERATION_COUNT = 3
_PENALTY_TO_BANDS = np.array([[1.0, -2, 1], [4, -2, 0], [1, 0, 0]])


@cache
def load_banded_solver() -> Callable:
    """Imports LAPACK's dpbsv on first use, since SciPy takes as long to load as a network takes to compile."""
    from scipy.linalg.lapack import dpbsv

    return dpbsv


class Smoother:
    """Whittaker smoother: weighted least squares with a penalty on second differences.

    `stiffness[i]` weights the second difference of samples i to i + 2. Zeros separate one line from the next.
    """

    def __init__(self, stiffness: Array) -> None:
        penalty = np.zeros(len(stiffness) + 2)
        penalty[2:-2] = stiffness[:-2]
        self._bands = np.array([penalty[2:], penalty[1:-1], penalty[:-2]]).T @ _PENALTY_TO_BANDS

    def __call__(self, values: np.ndarray, weights: Array) -> np.ndarray:
        """`values` may be real or complex."""
        bands = self._bands.copy()
        bands[:, 0] += weights
        columns = (values * weights).view(float).reshape(len(weights), -1)
        solution = load_banded_solver()(bands.T, columns, lower=True, overwrite_ab=True)[1]
        return solution.ravel().view(values.dtype)


def fit_robustly(basis: Array, values: Array, weights: Array, residual_scale: Array | float) -> Array:
    """Returns the fit of `basis` to `values` by iteratively reweighted least squares with a Cauchy loss."""
    fitted = values
    for _ in range(ROBUST_ITERATION_COUNT):
        residuals = (values - fitted) / residual_scale
        weighted = basis.T * (weights**2 / (1 + residuals**2))
        coefficients = cv2.solve(weighted @ basis, weighted @ values[:, None])[1]
        fitted = basis @ coefficients.ravel()
    return fitted
