"""Constants that the network, its targets and its predictor share. This module imports no PyTorch."""

GRIDS = (40, 36, 24, 16, 12)
"""Cells per side at each pyramid level."""
